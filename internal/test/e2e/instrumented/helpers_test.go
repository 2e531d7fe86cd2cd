package instrumented

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

const retained = "fermata.retained"

var (
	onePercent = sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01))
	never      = sdktrace.ParentBased(sdktrace.NeverSample())
)

func TestMain(m *testing.M) {
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
	m.Run()
}

func tracer() trace.Tracer { return otel.Tracer("test") }

// start starts Fermata as in a process whose global provider does nothing.
func start(t *testing.T, options ...fermata.Option) *fermata.Fermata {
	t.Helper()
	otel.SetTracerProvider(noop.NewTracerProvider())
	f, err := fermata.Start(t.Context(), options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Shutdown(t.Context())) })
	return f
}

// sdkOptions gives an SDK the same ids each time, and so the same decisions.
func sdkOptions(sampler sdktrace.Sampler, exported *tracetest.SpanRecorder) []sdktrace.TracerProviderOption {
	ids := &seededIDs{random: rand.New(rand.NewPCG(1, 2))}
	return []sdktrace.TracerProviderOption{sdktrace.WithSampler(sampler), sdktrace.WithSpanProcessor(exported), sdktrace.WithIDGenerator(ids)}
}

func startWithSDK(t *testing.T, sampler sdktrace.Sampler, options ...fermata.Option) (*fermata.Fermata, *tracetest.SpanRecorder) {
	t.Helper()
	exported := tracetest.NewSpanRecorder()
	return start(t, append(options, fermata.WithSDK(sdkOptions(sampler, exported)...))...), exported
}

// startPlainSDK makes the global provider an SDK, with no Fermata.
func startPlainSDK(sampler sdktrace.Sampler) *tracetest.SpanRecorder {
	exported := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdkOptions(sampler, exported)...))
	return exported
}

type seededIDs struct {
	mu     sync.Mutex
	random *rand.Rand // guarded by mu
}

func (s *seededIDs) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	high, low := s.NewSpanID(ctx, id), s.NewSpanID(ctx, id)
	return trace.TraceID(append(high[:], low[:]...)), s.NewSpanID(ctx, id)
}

func (s *seededIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	binary.BigEndian.PutUint64(id[:], s.random.Uint64()|1)
	return id
}

// dump returns the events of a dump that have one of the names, or all of them.
func dump(t *testing.T, f *fermata.Fermata, names ...string) (found []events.Event) {
	t.Helper()
	var file bytes.Buffer
	_, err := f.Recorder().WriteTo(&file)
	require.NoError(t, err)
	for e, err := range recording.Read(&file) {
		require.NoError(t, err)
		if len(names) == 0 || slices.Contains(names, e.Name()) {
			found = append(found, e)
		}
	}
	return found
}

// tally counts events by the values of some of their fields.
func tally(all []events.Event, fields ...string) map[string]int {
	counts := map[string]int{}
	for _, e := range all {
		var line string
		for _, name := range fields {
			value, _ := e.Field(name)
			line += fmt.Sprint(" | ", value)
		}
		counts[line[len(" | "):]]++
	}
	return counts
}

func awaitInProgress(t *testing.T, f *fermata.Fermata, kind string, n int) {
	t.Helper()
	testutil.Until(t, "a "+kind+" in progress", func() bool { return tally(dump(t, f, "in_progress"), "kind")[kind] == n })
}

// attr returns an attribute as text, or "" if there is none.
func attr(s sdktrace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(s.Attributes()...)
	if value, ok := set.Value(key); ok {
		return value.String()
	}
	return ""
}

type spans []sdktrace.ReadOnlySpan

func byTrace(all spans) map[trace.TraceID]spans {
	traces := map[trace.TraceID]spans{}
	for _, s := range all {
		traces[s.SpanContext().TraceID()] = append(traces[s.SpanContext().TraceID()], s)
	}
	return traces
}

// byPath returns the trace of each HTTP request, by the request's path.
func byPath(all spans) map[string]spans {
	traces, requests := byTrace(all), map[string]spans{}
	for _, s := range all {
		if s.SpanKind() == trace.SpanKindServer {
			requests[attr(s, "url.path")] = traces[s.SpanContext().TraceID()]
		}
	}
	return requests
}

// varying is the attributes whose values differ between two runs, since those have other ports.
var varying = []attribute.Key{"server.port", "network.peer.port", "url.full"}

// describe returns what two runs of one request must have in common: a line for each of the host's spans.
func (ss spans) describe() (lines []string) {
	names := map[trace.SpanID]string{}
	for _, s := range ss {
		names[s.SpanContext().SpanID()] = s.Name()
	}
	for _, s := range ss {
		if s.InstrumentationScope().Name == "github.com/fermata-go/fermata" {
			continue
		}
		line := fmt.Sprint(s.Name(), " under ", names[s.Parent().SpanID()], s.SpanKind(), s.Status(), s.InstrumentationScope().Name, s.InstrumentationScope().Version)
		set := attribute.NewSet(s.Attributes()...)
		for _, a := range set.ToSlice() {
			if slices.Contains(varying, a.Key) {
				line += fmt.Sprint(" ", a.Key)
			} else if a.Key != retained {
				line += fmt.Sprint(" ", a.Key, "=", a.Value.String())
			}
		}
		for _, e := range s.Events() {
			set := attribute.NewSet(e.Attributes...)
			line += " event " + e.Name + " " + set.Encoded(attribute.DefaultEncoder())
		}
		lines = append(lines, line)
	}
	return lines
}
