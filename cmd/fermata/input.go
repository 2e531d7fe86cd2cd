package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
)

// memoryLimit makes the collector work harder before the command passes 500 MiB. Left alone, it lets the heap double.
const memoryLimit = 400 << 20

// reading makes cmd take any number of recordings, and pass them to fn as one.
func (a *app) reading(cmd *cobra.Command, fn func(context.Context, *source.Source) error) *cobra.Command {
	cmd.Use += "..."
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("give at least one recording")
		}
		if i := slices.Index(args, "-"); i >= 0 && slices.Contains(args[i+1:], "-") {
			return errors.New("standard input can be read only once")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(memoryLimit)
		}
		src := &source.Source{Identify: identify}
		defer src.Close()
		for _, name := range args {
			if err := a.addInput(cmd.Context(), src, name); err != nil {
				return err
			}
		}
		if isTerminal(a.stderr) {
			src.Progress = a.progress()
		}
		return fn(cmd.Context(), src)
	}
	return cmd
}

func (a *app) addInput(ctx context.Context, src *source.Source, name string) error {
	if name == "-" {
		src.AddStream("standard input", func() (io.ReadCloser, error) { return io.NopCloser(a.stdin), nil })
		return nil
	}
	if isURL(name) {
		src.AddStream("the download", func() (io.ReadCloser, error) {
			if src.AllowGoTraces && isGoTraceURL(name) {
				return downloadGoTrace(ctx, name)
			}
			return download(ctx, name)
		})
		return nil
	}
	err := src.AddPath(name)
	if host, _, _ := strings.Cut(name, "/"); err != nil && strings.Contains(host, ":") {
		err = fmt.Errorf("%w; a URL begins with http://", err)
	}
	return err
}

// An eventFilter remembers enough to say why a result is empty.
type eventFilter struct {
	analysis.Filter
	seen, kept bool
}

func (f *eventFilter) keeps(src *source.Source, r event.Record) bool {
	keep := f.Keeps(src, r)
	f.seen, f.kept = true, f.kept || keep
	return keep
}
