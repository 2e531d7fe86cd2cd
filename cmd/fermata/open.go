package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/internal/token"
)

// browserStartTime is how long a browser has to fail. One that is still running then has started.
const browserStartTime = 2 * time.Second

func (a *app) openCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "open [--print] URL", Short: "Open a running service's live page in a browser",
		Long: `Open lets a browser into a service's live page, by a link that works once, within five minutes.
It starts the program in BROWSER, or else the system's browser. If there is none, it prints the link.`,
		Args: takes(1, "give one URL"),
		Example: `  fermata open http://localhost:8080/debug/fermata/
  ssh host fermata open --print http://localhost:8080/debug/fermata/`,
	}
	printOnly := cmd.Flags().Bool("print", false, "print the link, and start no browser")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		link, err := newLink(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if !*printOnly {
			err := startBrowser(link)
			if err == nil {
				return nil
			}
			a.note("no browser started: %v. Open this link, which works once, within five minutes:", err)
		}
		fmt.Fprintln(a.out, link)
		return nil
	}
	return cmd
}

// newLink returns the page's URL with a ticket in its fragment, which a browser sends to no server.
func newLink(ctx context.Context, address string) (string, error) {
	var c client
	body, err := c.call(ctx, http.MethodPost, address, "ticket", nil, "", "text/plain")
	if err != nil {
		return "", err
	}
	defer body.Close()
	ticket, err := io.ReadAll(io.LimitReader(body, 500))
	if err != nil {
		return "", err
	}
	link, err := pageURL(address)
	if err != nil {
		return "", err
	}
	if c.onlyAt != "" && link.Scheme == "http" {
		// A browser may take the name to another address, such as localhost to a stranger on ::1.
		link.Host = c.onlyAt
	}
	link.User = nil
	link.Fragment = "ticket=" + string(ticket)
	return link.String(), nil
}

// browserCommand returns the program and arguments that show link.
func browserCommand(link string) ([]string, error) {
	browser := strings.TrimSpace(os.Getenv("BROWSER"))
	if _, err := exec.LookPath(browser); err == nil {
		return []string{browser, link}, nil // its path may hold spaces
	}
	// By convention BROWSER is a list of commands, in which %s stands for the URL.
	for command := range strings.SplitSeq(browser, string(os.PathListSeparator)) {
		words := strings.Fields(command)
		if len(words) == 0 {
			continue
		}
		if _, err := exec.LookPath(words[0]); err != nil {
			continue
		}
		if !strings.Contains(command, "%s") {
			return append(words, link), nil
		}
		for i, word := range words {
			words[i] = strings.ReplaceAll(word, "%s", link)
		}
		return words, nil
	}
	switch {
	case browser != "":
		return nil, fmt.Errorf("BROWSER is %q, which is no program", browser)
	case runtime.GOOS == "darwin":
		return []string{"open", link}, nil
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler", link}, nil
	case os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "":
		return nil, errors.New("there is no display")
	default:
		return []string{"xdg-open", link}, nil
	}
}

func startBrowser(link string) error {
	words, err := browserCommand(link)
	if err != nil {
		return err
	}
	browser := exec.Command(words[0], words[1:]...)
	browser.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == token.Variable || name == authorizationVariable
	})
	exited := make(chan error, 1)
	if err := browser.Start(); err != nil {
		return err
	}
	go func() { exited <- browser.Wait() }()
	select {
	case err := <-exited:
		if err != nil {
			return fmt.Errorf("%s: %w", words[0], err)
		}
	case <-time.After(browserStartTime):
	}
	return nil
}
