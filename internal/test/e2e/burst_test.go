//go:build unix

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// requestLimit is the usual limit of a trace store, which is gRPC's.
const requestLimit = 4 << 20

// A backend is a healthy trace store. It counts spans by name, and refuses a request over its limit.
type backend struct {
	url    string
	mu     sync.Mutex
	counts map[string]int
}

func startBackend(t *testing.T) *backend {
	b := &backend{counts: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		unzipped, err := gzip.NewReader(r.Body)
		if !assert.NoError(t, err) {
			return
		}
		body, err := io.ReadAll(unzipped)
		assert.NoError(t, err)
		if len(body) > requestLimit {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		batch, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
		assert.NoError(t, err)
		b.add(batch)
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *backend) add(batch ptrace.Traces) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, resource := range batch.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				b.counts[s.Name()]++
			}
		}
	}
}

func (b *backend) count(name string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counts[name]
}

// A burst is spans of one name, in the traces that are numbered from first.
type burst struct {
	name                             string
	first, traces, spans, stackBytes int // spans is of each trace
}

// send posts a burst in one request.
func (c *collector) send(t *testing.T, b burst) {
	t.Helper()
	batch, stack := ptrace.NewTraces(), strings.Repeat("x", b.stackBytes)
	resource := batch.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "burst") // span metrics need one
	list := resource.ScopeSpans().AppendEmpty().Spans()
	for i := range b.traces * b.spans {
		traceID, spanID := pcommon.TraceID{1}, pcommon.SpanID{1}
		binary.BigEndian.PutUint32(traceID[12:], uint32(b.first+i/b.spans))
		binary.BigEndian.PutUint32(spanID[4:], uint32(i))
		s := list.AppendEmpty()
		s.SetTraceID(traceID)
		s.SetSpanID(spanID)
		s.SetName(b.name)
		s.Attributes().PutStr("code.stacktrace", stack)
	}
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(batch)
	require.NoError(t, err)
	response, err := http.Post("http://"+c.http+"/v1/traces", "application/x-protobuf", bytes.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}

// shutDown returns once the Collector has sent all that it ever will.
func (c *collector) shutDown(t *testing.T) {
	t.Helper()
	c.signal(t, syscall.SIGTERM)
	require.NoError(t, c.wait(t))
}

func TestABurstOfPausedTracesArrivesWhole(t *testing.T) {
	for name, b := range map[string]burst{
		"many traces":           {traces: 3000, spans: 1},
		"very many traces":      {traces: 120_000, spans: 1},
		"large spans":           {traces: 1200, spans: 1, stackBytes: 12 << 10},
		"a trace over a limit":  {traces: 1, spans: 500, stackBytes: 12 << 10},
		"spans near that limit": {traces: 3, spans: 1, stackBytes: 3 << 20},
	} {
		b.name = "worker.pause"
		t.Run(name+" decided in one tick", func(t *testing.T) {
			store := startBackend(t)
			c := startCollector(t, "0", "COLLECTOR_BACKEND_URL="+store.url)
			c.send(t, b)
			await(t, "the decision", func() bool { return store.count(b.name) > 0 || strings.Contains(c.stderr.String(), "Dropping data") })
			c.shutDown(t)
			assert.Equal(t, b.traces*b.spans, store.count(b.name))
		})
		t.Run(name+" undecided at shutdown", func(t *testing.T) {
			store := startBackend(t)
			c := startCollector(t, "0", "COLLECTOR_BACKEND_URL="+store.url, "COLLECTOR_DECISION_WAIT=10m")
			c.send(t, b)
			c.shutDown(t)
			assert.Equal(t, b.traces*b.spans, store.count(b.name))
		})
	}
}

func TestLateSpansArrive(t *testing.T) {
	const traces = 3000
	store := startBackend(t)
	c := startCollector(t, "0", "COLLECTOR_BACKEND_URL="+store.url)
	c.send(t, burst{name: "db.query", first: traces, traces: traces, spans: 1})
	// Traces are decided in order of the second in which they came. So these two waits
	// end after the queries were dropped, with other traffic dropped after them.
	for i, name := range []string{"first", "second"} {
		c.send(t, burst{name: "GET /plain " + name, first: 2*traces + i, traces: 1, spans: 1})
		c.send(t, burst{name: "worker.pause", first: i * traces / 2, traces: traces / 2, spans: 1})
		await(t, "the "+name+" paused traces", func() bool { return store.count("worker.pause") > i*traces/2 })
	}

	c.send(t, burst{name: "GET /kept", traces: traces, spans: 1})
	c.send(t, burst{name: "worker.pause", first: traces, traces: traces, spans: 1})
	c.send(t, burst{name: "GET /long", first: traces, traces: traces, spans: 1})
	c.shutDown(t)
	assert.Equal(t, traces, store.count("GET /kept"), "a span joins a trace that was kept")
	assert.Equal(t, traces, store.count("GET /long"), "a pause keeps the rest of a trace whose start was dropped")
	assert.Equal(t, 2*traces, store.count("worker.pause"))
	assert.Zero(t, store.count("db.query"))
}

func TestADeadBackendHoldsUpNeitherMetricsNorShutdown(t *testing.T) {
	const traces = 3000
	unavailable := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer unavailable.Close()
	c := startCollector(t, "0", "COLLECTOR_BACKEND_URL="+unavailable.URL)
	c.send(t, burst{name: "worker.pause", traces: traces, spans: 1, stackBytes: 4 << 10})
	await(t, "a retry", func() bool { return strings.Contains(c.stderr.String(), "Will retry") })
	c.send(t, burst{name: "worker.pause", first: traces, traces: traces, spans: 1})
	c.awaitCount(t, `traces_span_metrics_calls_total{span_name="worker.pause"}`, 2*traces)
	c.shutDown(t)
}
