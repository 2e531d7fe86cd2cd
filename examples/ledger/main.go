// Ledger is an HTTP service that moves money between sharded accounts. It stops its
// workers to take a consistent checkpoint, and each request that a stop held shows the
// pause in its own trace, even if the sampler that OTEL_TRACES_SAMPLER names had dropped it.
//
//	export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 # optional; see examples/collector
//	go -C examples/ledger run . -straggle 50ms -compact-every 10ms
//	go -C examples/ledger run . load -duration 10s
//
// Transfers since the last checkpoint are lost in a crash: there is no write-ahead log.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) > 0 && args[0] == "load" {
		l, err := parseLoad(args[1:], stderr)
		if err != nil {
			return err
		}
		return l.run(ctx, stdout)
	}
	c, err := parseConfig(args, stderr)
	if err != nil {
		return err
	}
	return serve(ctx, c, stdout)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	switch err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); {
	case err == nil, errors.Is(err, flag.ErrHelp):
	case errors.Is(err, errUsage):
		os.Exit(2)
	default:
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(1)
	}
}
