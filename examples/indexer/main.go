// Indexer counts the words under a directory, by default Go's own source tree.
//
//	go run ./examples/indexer [--record FILE] [DIR]
//
// Tasks fill plain maps with no lock, and a checkpoint stops them to take snapshots.
// One task sorts without polling, so it shows up as the straggler. With
// OTEL_EXPORTER_OTLP_ENDPOINT set, the spans are exported too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"golang.org/x/term"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/tracing"
)

type options struct {
	dir, record string
	progress    bool
}

func main() {
	o := options{progress: term.IsTerminal(int(os.Stderr.Fd()))}
	flag.StringVar(&o.record, "record", "", "write a flight recording to `FILE`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: indexer [flags] [DIR]\n\nCounts the words under DIR, by default Go's source tree.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 1 {
		flag.Usage()
		os.Exit(2)
	} else if flag.NArg() == 1 {
		o.dir = flag.Arg(0)
	} else if root, err := exec.Command("go", "env", "GOROOT").Output(); err == nil {
		o.dir = filepath.Join(strings.TrimSpace(string(root)), "src")
	} else {
		fmt.Fprintln(os.Stderr, "indexer: name a directory, since Go's source was not found:", err)
		os.Exit(1)
	}
	if err := run(context.Background(), o, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "indexer:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) (err error) {
	var printing sync.Mutex
	note := func(format string, args ...any) {
		printing.Lock()
		defer printing.Unlock()
		if o.progress {
			format = "\r\x1b[K" + format
		}
		fmt.Fprintf(stderr, format, args...)
	}
	j := &job{rt: runtime.New(), skip: func(err error) { note("indexer: skipped %s\n", describe(err)) }}
	j.files, err = listFiles(o.dir, j.skip)
	if err != nil {
		return errors.New(describe(err))
	}

	if o.record != "" {
		var finish func() error
		finish, err = record(ctx, o.record)
		if err != nil {
			return errors.New(describe(err))
		}
		defer func() { err = errors.Join(err, finish()) }()
	}
	spans := tracetest.NewSpanRecorder()
	provider, err := newProvider(ctx, spans)
	if err != nil {
		return err
	}
	bridge, err := tracing.Start(tracing.WithTracerProvider(provider))
	if err != nil {
		return err
	}
	var pauses []time.Duration
	settings, err := events.ParseSettings("worker.pause")
	if err != nil {
		return err
	}
	sub := events.Subscribe(settings, func(e events.Event) { pauses = append(pauses, e.Duration()) })

	start := time.Now()
	err = j.run(ctx, func() {
		if o.progress {
			note("%d of %d files, %d words, %d checkpoints", j.done.Load(), len(j.files), j.words(), j.checkpoints)
		}
	})
	took := time.Since(start)
	note("")

	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err = errors.Join(err, j.rt.Close(ctx), sub.Close(ctx), bridge.Close(ctx))
	if err == nil {
		printWords(stdout, j, took)
		printPauses(stdout, pauses)
		printSlowestStop(stdout, spans.Ended())
	}
	if lost := errors.Join(provider.ForceFlush(ctx), provider.Shutdown(ctx)); lost != nil {
		err = errors.Join(err, fmt.Errorf("exporting spans: %w", lost))
	}
	return err
}

// record starts the flight recorder, and returns a function that dumps it to path.
func record(ctx context.Context, path string) (finish func() error, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	rec, err := recording.Start()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		_, err := rec.WriteTo(file)
		return errors.Join(err, file.Close(), rec.Close(ctx))
	}, nil
}

// listFiles returns the regular files under dir. It follows no link but dir itself.
func listFiles(dir string, skip func(error)) (files []string, err error) {
	root := dir + string(filepath.Separator)
	if _, err := os.ReadDir(dir); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			skip(err)
		} else if d.Type().IsRegular() {
			files = append(files, path)
		}
		return nil
	})
	return files, err
}

// describe quotes the path in an error, since a file's name may hold control codes.
func describe(err error) string {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Sprintf("%q: %v", e.Path, e.Err)
	}
	return err.Error()
}
