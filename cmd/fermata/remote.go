package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/text"
	"github.com/fermata-go/fermata/internal/token"
)

func isURL(s string) bool {
	s = strings.ToLower(strings.TrimSpace(s))
	return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://")
}

// pageURL returns the URL of a live page, given that or the URL of anything on the page.
func pageURL(address string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || !isURL(address) {
		return nil, usageError{errors.New("give the URL of a service's live page, such as http://localhost:8080/debug/fermata/")}
	}
	if isGoTraceURL(address) {
		return nil, usageError{errors.New("that is the URL of a plain Go trace, which only explain and profile --slow read")}
	}
	if dir, last := path.Split(u.Path); last == "recording" || last == "report" || last == "settings" || last == "status" {
		u.Path = dir
	}
	u.RawQuery, u.Fragment = "", ""
	return u.JoinPath("/"), nil
}

// call asks the live page at address for name.
func (c *client) call(ctx context.Context, method, address, name string, query url.Values, body, wantType string) (io.ReadCloser, error) {
	u, err := pageURL(address)
	if err != nil {
		return nil, err
	}
	u = u.JoinPath(name)
	u.RawQuery = query.Encode()
	response, err := c.do(ctx, method, u, body)
	if err != nil {
		return nil, err
	}
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if response.StatusCode == http.StatusOK && kind == wantType && response.Header.Get("X-Content-Type-Options") == "nosniff" {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil, fmt.Errorf("%s is not on a Fermata live page", u.Redacted())
	}
	message, _ := io.ReadAll(io.LimitReader(response.Body, 500))
	if response.StatusCode == http.StatusNotFound && !strings.Contains(string(message), "no recorder") && !strings.Contains(string(message), "switched off") {
		return nil, fmt.Errorf("%s: %s; give the path where inspect.Handler is mounted, such as /debug/fermata/", u.Redacted(), response.Status)
	}
	return nil, fmt.Errorf("%s: %s: %s", u.Redacted(), response.Status, strings.TrimSpace(string(message)))
}

func download(ctx context.Context, address string) (io.ReadCloser, error) {
	return new(client).call(ctx, http.MethodGet, address, "recording", nil, "", "application/octet-stream")
}

// isGoTraceURL reports whether address is where net/http/pprof serves Go's trace. etcd 3.4 has it at "trace%20".
func isGoTraceURL(address string) bool {
	u, err := url.Parse(strings.TrimSpace(address))
	return err == nil && strings.TrimSpace(path.Base(u.Path)) == "trace"
}

// goTraceSeconds is how long to trace if the URL does not say. One second, which pprof would take, seldom has a slow request.
const goTraceSeconds = "5"

func downloadGoTrace(ctx context.Context, address string) (io.ReadCloser, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return nil, err
	}
	query := u.Query()
	query.Set("seconds", cmp.Or(query.Get("seconds"), goTraceSeconds))
	u.RawQuery, u.Path = query.Encode(), strings.TrimSuffix(u.Path, "/")
	response, err := new(client).send(ctx, http.MethodGet, u, "", http.Header{})
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(io.LimitReader(response.Body, 500))
	return nil, fmt.Errorf("%s: %s: %s", u.Redacted(), response.Status, strings.TrimSpace(string(message)))
}

// takes accepts from one argument to most.
func takes(most int, otherwise string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 || len(args) > most {
			return errors.New(otherwise)
		}
		return nil
	}
}

func (a *app) dumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dump [-o FILE] URL", Short: "Save the current recording of a running service",
		Args:    takes(1, "give one URL; a file goes after -o"),
		Example: "  fermata dump -o service.fermata http://localhost:8080/debug/fermata/",
	}
	output := cmd.Flags().StringP("output", "o", "", "write to `FILE`, or - for standard output (default: a name with the time in it)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		body, err := download(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer body.Close()
		if *output == "" {
			*output = "recording-" + time.Now().UTC().Format("20060102T150405.000Z") + ".fermata"
		}
		events := 0
		err = a.writeTo(*output, nil, func(w io.Writer) error { // reading it as it comes shows that it is whole
			return source.Stream("the download", io.TeeReader(body, w)).Each(cmd.Context(), func(event.Record) bool { events++; return true })
		})
		if usable(err) && !a.isStandardOutput(*output) {
			fmt.Fprintf(a.out, "saved %d events to %s\n", events, text.Safe(*output))
		}
		return err
	}
	return cmd
}

func (a *app) settingsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "settings URL [SETTINGS]", Short: "Read or replace what a running service records",
		Args: takes(2, "give a URL, and any settings as one argument, in quotes"),
		Example: `  fermata settings http://localhost:8080/debug/fermata/
  fermata settings --for 5m http://localhost:8080/debug/fermata/ 'profile, db.*:stack'
  fermata settings http://localhost:8080/debug/fermata/ - < settings.txt`,
	}
	length := cmd.Flags().String("for", "", "undo the change after `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		method, wanted, query := http.MethodGet, "", url.Values{}
		if *length != "" {
			query.Set("for", *length)
		}
		if len(args) == 2 {
			method, wanted = http.MethodPost, args[1]
		} else if *length != "" {
			return usageError{errors.New("--for needs settings to change to")}
		}
		if wanted == "-" {
			piped, err := io.ReadAll(io.LimitReader(a.stdin, token.MaxBody))
			wanted = string(piped)
			if err != nil {
				return err
			}
		}
		body, err := new(client).call(cmd.Context(), method, args[0], "settings", query, wanted, "text/plain")
		if err != nil {
			return err
		}
		defer body.Close()
		answer, err := io.ReadAll(io.LimitReader(body, 1<<20))
		fmt.Fprint(a.out, text.Lines(string(answer)))
		return err
	}
	return cmd
}
