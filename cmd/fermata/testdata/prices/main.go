// Prices serves quick requests, and one that waits for a lock. It writes Go's trace of that, or a recording.
//
//	prices tasks|func|sampled|method|wrapped|grpc|waits|recording
package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/trace"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fermata-go/fermata"
)

var (
	bg     = context.Background()
	prices sync.Mutex
	// arrived tells the refresh that a request is about to wait for it.
	arrived = make(chan struct{}, 1)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func lookUpPrice() {
	time.Sleep(time.Millisecond)
	select {
	case arrived <- struct{}{}:
	default:
	}
	prices.Lock()
	defer prices.Unlock()
}

func refreshPrices(locked chan<- struct{}) {
	prices.Lock()
	defer prices.Unlock()
	<-arrived // left by an earlier request
	close(locked)
	<-arrived
	time.Sleep(400 * time.Millisecond)
}

func servePrice(http.ResponseWriter, *http.Request) { lookUpPrice() }

type shop struct {
	health.UnimplementedHealthServer
}

//go:noinline
func (*shop) ServeHTTP(http.ResponseWriter, *http.Request) { lookUpPrice() }

func (*shop) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	lookUpPrice()
	return &health.HealthCheckResponse{}, nil
}

func logged(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(2 * time.Millisecond)
		next.ServeHTTP(w, r)
	})
}

func overHTTP(handler http.Handler) func() {
	server := httptest.NewServer(handler)
	return func() {
		response := must(http.Get(server.URL))
		must(io.Copy(io.Discard, response.Body))
		response.Body.Close()
	}
}

func overGRPC() func() {
	server, listener := grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
	health.RegisterHealthServer(server, new(shop))
	go server.Serve(listener)
	client := health.NewHealthClient(must(grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))))
	return func() { must(client.Check(bg, &health.HealthCheckRequest{})) }
}

func inSpans() {
	ctx, request := otel.Tracer("").Start(bg, "GET /price")
	defer request.End()
	_, lookup := otel.Tracer("").Start(ctx, "look up")
	defer lookup.End()
	lookUpPrice()
}

// serveEarly begins a request whose start a trace will not have, and that is long.
func serveEarly() (finish func()) {
	entered, done := make(chan struct{}), make(chan struct{})
	call := overHTTP(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(entered)
		for {
			select {
			case <-done:
				return
			default:
			}
		}
	}))
	var wg sync.WaitGroup
	wg.Go(call)
	<-entered
	return func() {
		time.Sleep(150 * time.Millisecond)
		close(done)
		wg.Wait()
	}
}

func main() {
	call, finishEarly := inSpans, func() {}
	switch os.Args[1] {
	case "tasks":
		otel.SetTracerProvider(sdktrace.NewTracerProvider())
	case "func":
		call, finishEarly = overHTTP(http.HandlerFunc(servePrice)), serveEarly()
	case "sampled": // only the first few have a task
		calls := 0
		call = overHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls++
			if calls <= 10 {
				_, task := trace.NewTask(bg, "sampled")
				defer task.End()
			}
			lookUpPrice()
		}))
	case "method":
		call = overHTTP(new(shop))
	case "wrapped":
		call = overHTTP(logged(http.HandlerFunc(servePrice)))
	case "grpc":
		call = overGRPC()
	case "waits":
		call = lookUpPrice
	}
	if os.Args[1] == "recording" {
		f := must(fermata.Start(bg, fermata.WithSDK()))
		defer func() { must(f.Recorder().WriteTo(os.Stdout)) }()
	} else {
		must(0, trace.Start(os.Stdout))
		defer trace.Stop()
	}
	finishEarly()
	for n := range 40 {
		if n == 30 {
			locked := make(chan struct{})
			go refreshPrices(locked)
			<-locked
		}
		call()
	}
}
