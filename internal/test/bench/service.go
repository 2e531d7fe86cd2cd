package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/fermata-go/fermata"
)

// The ways in which the service is traced.
const (
	untraced       = "untraced"
	sdkOnePercent  = "sdk-1%"
	sdkEverything  = "sdk-100%"
	withOnePercent = "fermata-1%"
)

const (
	spansPerRequest = 5
	turnRequests    = 2000
	slowEvery       = 200
	slowPath        = "/items/slow"
	serviceClients  = 8
)

func init() { children["service"] = runService }

// runService prints its URL, and serves until its input ends. For each line of that it exports what
// is waiting, and prints its processor time.
func runService(args []string) {
	way, receiver := args[0], args[1]
	flush, shutdown := traceService(way, receiver)
	defer func() { check(shutdown(bg)) }()
	tracer := otel.Tracer("bench")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", func(w http.ResponseWriter, r *http.Request) {
		for i := 1; i < spansPerRequest && way != untraced; i++ {
			_, span := tracer.Start(r.Context(), "lookup", fourAttributes...)
			span.End()
		}
		if r.URL.Path == slowPath {
			time.Sleep(40 * time.Millisecond)
		}
		fmt.Fprintln(w, "an item")
	})
	addTracerRoutes(mux)
	handler := http.Handler(mux)
	if way != untraced {
		handler = otelhttp.NewHandler(mux, "service")
	}
	var serving sync.RWMutex // a client can have its answer before the request's span ends
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serving.RLock()
		defer serving.RUnlock()
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	fmt.Println(server.URL)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		serving.Lock()
		check(flush(bg))
		serving.Unlock()
		fmt.Println(processorTime())
	}
}

// traceService sets the global provider up.
func traceService(way, receiver string) (flush, shutdown func(context.Context) error) {
	if way == untraced {
		nothing := func(context.Context) error { return nil }
		return nothing, nothing
	}
	otel.SetTextMapPropagator(propagation.TraceContext{})
	sampler := sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01))
	if way == sdkEverything {
		sampler = sampleAll
	}
	exporter := must(otlptracehttp.New(bg, otlptracehttp.WithEndpointURL(receiver+"/v1/traces")))
	// The queue holds a whole turn, since a span that it dropped would make sampling everything look cheaper.
	options := []sdktrace.TracerProviderOption{sdktrace.WithSampler(sampler), sdktrace.WithBatcher(exporter, sdktrace.WithMaxQueueSize(spansPerRequest*turnRequests))}
	if way == withOnePercent {
		f := must(fermata.Start(bg, fermata.WithSDK(options...)))
		return f.Flush, f.Shutdown
	}
	provider := sdktrace.NewTracerProvider(options...)
	otel.SetTracerProvider(provider)
	return provider.ForceFlush, provider.Shutdown
}

// A service is runService in another process, and the OTLP receiver that it exports to.
type service struct {
	cmd      *exec.Cmd
	input    io.WriteCloser
	output   *bufio.Reader
	url      string
	client   *http.Client
	receiver *httptest.Server
	requests int // since it was warm

	mu      sync.Mutex
	batches [][]byte // guarded by mu; they are decoded once nothing is being timed
}

// launchService returns one that has served nothing, and has the given variables in its environment.
func launchService(way string, variables ...string) *service {
	s := &service{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: serviceClients}, Timeout: time.Minute}}
	s.receiver = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		batch := must(io.ReadAll(r.Body))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.batches = append(s.batches, batch)
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
	s.cmd = exec.CommandContext(bg, must(os.Executable()), "service", way, s.receiver.URL)
	s.cmd.Env, s.cmd.Stderr = append(variables, "FERMATA_TOKEN="+pageToken), os.Stderr
	s.input, s.output = must(s.cmd.StdinPipe()), bufio.NewReader(must(s.cmd.StdoutPipe()))
	check(s.cmd.Start())
	s.url = s.readLine()
	return s
}

// startService returns one that is warm, and has learned how long its requests take.
func startService(way string) *service {
	s := launchService(way)
	s.turn()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batches, s.requests = nil, 0
	return s
}

func (s *service) readLine() string { return strings.TrimSpace(must(s.output.ReadString('\n'))) }

func (s *service) processorTime() float64 {
	must(fmt.Fprintln(s.input))
	return must(strconv.ParseFloat(s.readLine(), 64))
}

func (s *service) get(path string, header http.Header) string {
	request := must(http.NewRequestWithContext(bg, http.MethodGet, s.url+path, nil))
	maps.Copy(request.Header, header)
	response, err := s.client.Do(request)
	check(err)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// turn returns the service's processor time for turnRequests, with the export of their spans.
func (s *service) turn() float64 {
	before := s.processorTime()
	var sent atomic.Int64
	on(serviceClients, func(n int) {
		for range n {
			path := "/items/42"
			if sent.Add(1)%slowEvery == slowEvery/2 {
				path = slowPath
			}
			s.get(path, nil)
		}
	})(turnRequests / serviceClients)
	s.requests += turnRequests
	return s.processorTime() - before
}

func (s *service) stop() {
	check(s.input.Close())
	check(s.cmd.Wait())
	s.receiver.Close()
}

// exported counts the requests that arrived whole, and the slow ones among those.
func (s *service) exported() (whole, slow int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sizes, isSlow := map[string]int{}, map[string]bool{}
	for _, batch := range s.batches {
		var request collect.ExportTraceServiceRequest
		check(proto.Unmarshal(batch, &request))
		for _, resource := range request.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				for _, span := range scope.GetSpans() {
					id := string(span.GetTraceId())
					sizes[id]++
					for _, a := range span.GetAttributes() {
						isSlow[id] = isSlow[id] || a.GetValue().GetStringValue() == slowPath
					}
				}
			}
		}
	}
	for id, size := range sizes {
		if size == spansPerRequest {
			whole++
		}
		if size == spansPerRequest && isSlow[id] {
			slow++
		}
	}
	return whole, slow
}

// tracingTime is a request's processor time, less that in an untraced service. The machine's speed
// drifts, so the two take short turns.
func tracingTime(way string) trial {
	return func() []float64 {
		pair := [2]*service{startService(way), startService(untraced)}
		defer pair[0].stop()
		defer pair[1].stop()
		var sums [2]float64
		for turn := range 24 {
			i := (turn + 1) / 2 % 2 // A B B A, so that neither always comes first
			sums[i] += pair[i].turn()
		}
		if whole, _ := pair[0].exported(); way == sdkEverything && whole != pair[0].requests {
			panic(fmt.Sprintf("sampling everything exported %d of %d requests", whole, pair[0].requests))
		}
		return one((sums[0] - sums[1]) / float64(pair[0].requests))
	}
}

// slowExported is the percentage of the slow requests that arrived whole.
func slowExported(way string) trial {
	return func() []float64 {
		s := startService(way)
		defer s.stop()
		for range 20 {
			s.turn()
		}
		_, slow := s.exported()
		return one(100 * float64(slow*slowEvery) / float64(s.requests))
	}
}

func serviceRows() []row {
	const name = "Spans: an otelhttp service, five a request, 1% sampled: "
	return []row{
		{name: name + "tracing's processor time", unit: "ns", ours: tracingTime(withOnePercent), others: []contender{
			peer("the SDK, sampling everything", 2, tracingTime(sdkEverything)), floor("the SDK at 1%", tracingTime(sdkOnePercent)),
		}},
		{name: name + "slow requests exported", unit: "%", more: true, maxRounds: 1, ours: slowExported(withOnePercent), others: []contender{
			peer("the SDK, sampling everything", 1, slowExported(sdkEverything)), peer("the SDK at 1%", 0, slowExported(sdkOnePercent)),
		}},
	}
}
