package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/fermata-go/fermata/safepoint"
)

// serve runs the service until ctx ends, and then saves a last checkpoint.
func serve(ctx context.Context, c config, stdout io.Writer) error {
	t, err := startTelemetry(ctx, c)
	if err != nil {
		return err
	}
	defer t.close(c.shutdownTimeout)
	l, err := openLedger(c)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.addr.String())
	if err != nil {
		return errors.Join(err, within(c.shutdownTimeout, l.rt.Close))
	}
	routes := l.routes()
	routes.Handle("GET /{$}", http.RedirectHandler("/debug/fermata/", http.StatusFound))
	mux := http.NewServeMux()
	// Without the protection, any web page that the user opens could post to loopback.
	mux.Handle("/", http.NewCrossOriginProtection().Handler(routes))
	// The live page protects itself. "fermata open URL" lets a browser in.
	mux.Handle("/debug/fermata/", t.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	fmt.Fprintf(stdout, "listening on http://%v\n", listener.Addr())

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var wg sync.WaitGroup
	var serveErr error
	wg.Go(func() {
		defer stop()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			serveErr = err
		}
	})
	wg.Go(func() {
		repeat(ctx, c.checkpointEvery, func() error {
			_, err := l.checkpoint(context.WithoutCancel(ctx)) // shutting down is no reason to fail one
			return err
		})
	})
	wg.Go(func() {
		repeat(ctx, c.compactEvery, func() error {
			return l.rt.Run(ctx, "compactor", func(w *safepoint.Worker) error { l.book.compact(w, c.straggle); return nil })
		})
	})
	<-ctx.Done()

	// Requests end first, so that the last checkpoint has every transfer that was acknowledged.
	if err := within(c.shutdownTimeout, server.Shutdown); err != nil {
		slog.Warn("cutting off requests", "error", errors.Join(err, server.Close()))
	}
	wg.Wait()
	last, err := l.checkpoint(context.WithoutCancel(ctx))
	if err == nil {
		fmt.Fprintf(stdout, "saved checkpoint %d, after %d transfers\n", last.Checkpoint, last.Transfers)
	}
	return errors.Join(serveErr, err, within(c.shutdownTimeout, l.rt.Close))
}

// repeat calls job after each gap until ctx ends, and never if gap is 0.
func repeat(ctx context.Context, gap time.Duration, job func() error) {
	for gap > 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(gap):
			if err := job(); err != nil && ctx.Err() == nil {
				slog.Error("background job failed", "error", err)
			}
		}
	}
}

func within(d time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return step(ctx)
}
