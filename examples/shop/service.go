package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata"
)

// runService starts the shop and its peers, and then either serves or runs the demonstration.
func runService(ctx context.Context, c config) error {
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	recording := cmp.Or(c.output, filepath.Join(dir, "shop.fermata"))
	err = serveAndRecord(ctx, c, dir, recording)
	if err != nil || c.serve != "" {
		return err
	}
	fmt.Println()
	explain := exec.CommandContext(ctx, c.fermata[0], slices.Concat(c.fermata[1:], []string{"explain", "--", recording})...)
	explain.Stdout, explain.Stderr = os.Stdout, os.Stderr
	err = explain.Run()
	if err != nil {
		return fmt.Errorf("running %v: %w", explain, err)
	}
	return nil
}

func serveAndRecord(ctx context.Context, c config, dir, recording string) (err error) {
	f, err := startFermata(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Shutdown(ctx)) }()
	peers, err := startPeers()
	if err != nil {
		return err
	}
	defer peers.stop()
	s, err := openShop(peers, c.prices, dir)
	if err != nil {
		return err
	}
	for _, cause := range c.causes {
		if cause.prepare != nil {
			cause.prepare(s)
		}
	}

	listener, err := net.Listen("tcp", cmp.Or(c.serve, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	mux := s.routes()
	mux.Handle("/debug/fermata/", f.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	url := "http://" + listener.Addr().String()

	if c.serve != "" {
		fmt.Println("listening on", url)
		err = s.plantUntilDone(ctx, c.causes)
	} else {
		err = s.plantUnderLoad(ctx, c.causes, url)
	}
	if err != nil {
		return err
	}
	return dump(f, recording)
}

func startFermata(ctx context.Context) (*fermata.Fermata, error) {
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "shop")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(service)}
	// Left to itself, autoexport would assume a Collector on this machine.
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")) != "" {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return nil, err
		}
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return fermata.Start(ctx, fermata.WithSDK(options...))
}

// plantUntilDone keeps the causes planted until ctx ends.
func (s *shop) plantUntilDone(ctx context.Context, causes []cause) error {
	// With no URL the generator sends no requests, and is there only to freeze the shop.
	if plan := planLoad(causes, ""); plan.FreezePID != 0 {
		load, err := startLoad(plan)
		if err != nil {
			return err
		}
		defer load.stop()
	}
	remove := s.plant(causes)
	defer remove()
	<-ctx.Done()
	return nil
}

// plantUnderLoad plants the causes once the healthy load is over, and prints the generator's latencies.
func (s *shop) plantUnderLoad(ctx context.Context, causes []cause, url string) error {
	load, err := startLoad(planLoad(causes, url))
	if err != nil {
		return err
	}
	defer load.stop()
	_, err = load.stdout.ReadString('\n')
	if err != nil {
		return fmt.Errorf("waiting for the healthy load: %w", err)
	}
	remove := s.plant(causes)
	defer remove()
	_, err = io.Copy(os.Stdout, load.stdout)
	return errors.Join(err, load.cmd.Wait(), context.Cause(ctx))
}

func dump(f *fermata.Fermata, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Recorder().WriteTo(file)
	return errors.Join(err, file.Close())
}
