package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	library "github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/spans"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

type receivedSpan struct {
	*tracepb.Span
	scope    *common.InstrumentationScope
	resource map[string]any
}

func values(attributes []*common.KeyValue) map[string]any {
	all := map[string]any{}
	for _, a := range attributes {
		all[a.Key] = a.Value.GetStringValue()
		if n, ok := a.Value.Value.(*common.AnyValue_IntValue); ok {
			all[a.Key] = n.IntValue
		}
	}
	return all
}

// replay returns the spans that export --otlp sends, and its notes.
func replay(t *testing.T, args ...string) (received []receivedSpan, notes string) {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		assert.NoError(t, proto.Unmarshal(must(io.ReadAll(r.Body)), &request))
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range request.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					received = append(received, receivedSpan{span, scope.Scope, values(resource.Resource.Attributes)})
				}
			}
		}
		receive(w, r)
	}))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	o := fermataWith(t, nil, append([]string{"export", "--otlp"}, args...)...)
	require.Zero(t, o.status, o.stderr)
	mu.Lock()
	defer mu.Unlock()
	return received, o.stderr
}

func named(t *testing.T, all []receivedSpan, name string) receivedSpan {
	i := slices.IndexFunc(all, func(s receivedSpan) bool { return s.Name == name })
	require.NotEqual(t, -1, i, name)
	return all[i]
}

func TestAReplayHasTheHostsSpans(t *testing.T) {
	const remoteParent = uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
	all, notes := replay(t, version2, version1)
	assert.Contains(t, notes, "still in progress, which OTLP cannot express, were not sent: 2")
	request, update, query := named(t, all, "POST"), named(t, all, "UPDATE accounts"), named(t, all, "GET")
	assert.Equal(t, []any{itsTrace, "9f8c303b39fc7298", "0102030405060708", remoteParent, "vendor=a,other=b", tracepb.Span_SPAN_KIND_SERVER, "example.com/web"}, []any{
		hex.EncodeToString(request.TraceId), hex.EncodeToString(request.SpanId), hex.EncodeToString(request.ParentSpanId),
		request.Flags & remoteParent, request.TraceState, request.Kind, request.scope.Name,
	})
	assert.Equal(t, uint64(32544951), request.EndTimeUnixNano-request.StartTimeUnixNano)
	assert.Equal(t, map[string]any{"http.route": "/transfer", "http.response.status_code": int64(200)}, values(request.Attributes))
	assert.Equal(t, []any{request.SpanId, uint32(0), tracepb.Status_STATUS_CODE_OK, tracepb.Span_SPAN_KIND_CLIENT}, []any{update.ParentSpanId, update.Flags & remoteParent, update.Status.Code, update.Kind})
	assert.Empty(t, query.ParentSpanId)
	assert.Equal(t, "replayed", values(query.Attributes)["fermata.retained"], "the sampler dropped it")

	services := map[any]int{}
	for _, span := range all {
		services[span.resource["service.name"]]++
		if span.Name == "db.query" && span.resource["service.name"] == "bank" {
			assert.Equal(t, []any{update.SpanId, "vendor=a,other=b", spans.Scope, spans.Version()}, []any{span.ParentSpanId, span.TraceState, span.scope.Name, span.scope.Version})
			assert.Equal(t, request.resource, span.resource)
		}
	}
	assert.Len(t, services, 2)
	assert.Equal(t, 5+2+5, services["bank"], "the host's spans, the query and the pause, and the stop's tree")
	assert.Equal(t, "1.4.2", request.resource["service.version"])

	t.Setenv("OTEL_SERVICE_NAME", "other")
	all, _ = replay(t, version2)
	assert.Subset(t, named(t, all, "POST").resource, map[string]any{"service.name": "other", "service.version": "1.4.2"})
}

// identities returns a text for each span, with its name and all its ids. No two spans may have one id.
func identities(t *testing.T, args ...string) (texts []string) {
	all, _ := replay(t, args...)
	seen := map[string]bool{}
	for _, s := range all {
		require.False(t, seen[string(s.SpanId)], "%s has another span's id", s.Name)
		seen[string(s.SpanId)] = true
		texts = append(texts, s.Name+" "+hex.EncodeToString(slices.Concat(s.TraceId, s.SpanId, s.ParentSpanId)))
	}
	return texts
}

func TestAReplayHasTheSameIDsFromAnyFile(t *testing.T) {
	dir := t.TempDir()
	s, synchronizer := startService(t, "shop", library.WithRecording(recording.WithDir(dir), recording.WithSettings(testutil.Settings(t, "*:threshold=0s")))), safepoint.New()
	work := func() {
		ctx, request := s.Start(t.Context(), "GET")
		defer request.End()
		for range 100 {
			ticked.Emit(ctx, struct{ N int }{})
			ticked.Emit(t.Context(), struct{ N int }{})
		}
		var paused sync.WaitGroup
		defer paused.Wait()
		require.NoError(t, synchronizer.StopTheWorld(t.Context(), "checkpoint", func(context.Context) error {
			for range 2 {
				paused.Go(func() { assert.NoError(t, synchronizer.Run(ctx, "get", func(*safepoint.Worker) error { return nil })) })
			}
			testutil.Until(t, "both to be held", func() bool { return strings.Count(fermata(t, "print", "-e", "in_progress", s.dump()), "(held)") == 2 })
			return nil
		}))
	}
	work()
	first := s.dump()
	work()
	second := s.dump()
	require.NoError(t, s.Shutdown(t.Context()))

	all := identities(t, dir)
	assert.Len(t, all, 2*(1+200+2+5))
	assert.ElementsMatch(t, all, identities(t, second, first, dir))
	assert.Subset(t, all, identities(t, first))
	assert.Subset(t, all, identities(t, second))
	pauses := identities(t, "-e", "worker.pause", second)
	assert.Len(t, pauses, 4)
	assert.Subset(t, all, pauses, "whatever else is sent")
	assert.Subset(t, identities(t, version1, version1Restart, version2), identities(t, version1))
}

func TestDroppedSendsOnlyWhatTheServiceDidNotExport(t *testing.T) {
	s := startService(t, "shop")
	remote := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, Remote: true})
	s.span(trace.ContextWithSpanContext(t.Context(), remote), "sampled", time.Now(), -1, 0, nil)
	s.serve("exported after all", 2*time.Second)
	s.span(t.Context(), "dropped \xff", time.Now(), -1, 0, func(ctx context.Context) { ticked.Emit(ctx, struct{ N int }{}) })
	ticked.Emit(t.Context(), struct{ N int }{})
	dump := s.dump()

	all, _ := replay(t, dump)
	assert.Len(t, all, 5)
	dropped, _ := replay(t, "--dropped", dump)
	require.Len(t, dropped, 2)
	assert.Equal(t, named(t, dropped, "dropped \uFFFD").SpanId, named(t, dropped, "test.tick").ParentSpanId)
	assert.Equal(t, statusUsage, fermataWith(t, nil, "export", "--dropped", dump).status)
}

// nesting reads a trace as Perfetto does, and returns each slice as its track's name and the path to it.
func nesting(t *testing.T, file string) (paths []string) {
	var packets []fields
	for _, b := range decode(t, []byte(file)).bytes[1] {
		packets = append(packets, decode(t, b))
	}
	slices.SortStableFunc(packets, func(a, b fields) int { return cmp.Compare(a.numbers[8], b.numbers[8]) })
	stacks := map[uint64][]string{}
	for _, packet := range packets {
		if descriptor := packet.bytes[60]; descriptor != nil {
			if track := decode(t, descriptor[0]); track.bytes[3] == nil {
				stacks[track.numbers[1]] = []string{string(track.bytes[2][0])}
			}
			continue
		}
		e := decode(t, packet.bytes[11][0])
		switch track := e.numbers[11]; e.numbers[9] {
		case 1:
			stacks[track] = append(stacks[track], string(e.bytes[23][0]))
			paths = append(paths, strings.Join(stacks[track], " > "))
		case 2:
			stacks[track] = stacks[track][:len(stacks[track])-1]
		}
	}
	for _, stack := range stacks {
		assert.Len(t, stack, 1, "every slice ends")
	}
	return paths
}

func TestPerfettoNestsSpansByRequest(t *testing.T) {
	s, base := startService(t, "shop"), time.Now().Add(-time.Second)
	s.span(t.Context(), "GET", base, 100, 160, func(ctx context.Context) { s.span(ctx, "another", base, 120, 140, nil) })
	var inRequest context.Context
	s.span(t.Context(), "GET", base, 0, 200, func(ctx context.Context) {
		s.span(ctx, "first", base, 20, 80, func(ctx context.Context) { s.span(ctx, "inner", base, 40, 60, nil) })
		s.span(ctx, "beside", base, 60, 120, func(ctx context.Context) { s.span(ctx, "in beside", base, 80, 100, nil) })
		s.span(ctx, "last", base, 140, 180, nil)
		inRequest = ctx
	})
	s.span(inRequest, "outlives", base, 190, 300, nil)
	ctx, hung := s.Start(t.Context(), "hung")
	defer hung.End()
	_, done := s.Start(ctx, "done")
	earlier := s.dump()
	done.End()
	_, open := s.Start(ctx, "open")
	defer open.End()

	assert.ElementsMatch(t, []string{
		"request GET > GET", "request GET > GET > first", "request GET > GET > first > inner", "request GET > GET > last",
		"request GET > beside", "request GET > beside > in beside", "spans outside a request > outlives",
		"request GET > GET", "request GET > GET > another",
		"request hung > hung (in progress)", "request hung > hung (in progress) > done", "request hung > hung (in progress) > open (in progress)",
	}, nesting(t, fermata(t, "export", "-e", "span,in_progress", earlier, s.dump())))
	assert.Contains(t, nesting(t, fermata(t, "export", version2)), "statement (worker 3) > wait replica (in progress)")
}
