package instrumented

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fermata-go/fermata"
)

// reasons is why each way of going wrong makes a request notable. A retried one succeeds, but has a span that failed.
var reasons = map[string]string{"slow": "slow", "failed": "failed", "retried": "failed", "panic": "failed", "paused": "paused"}

// getAll asks for n items that go wrong in one way, all at once.
func (s *shop) getAll(t *testing.T, way string, n int) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { s.get(t, fmt.Sprint("/items/", way, "-", i)) })
	}
	wg.Wait()
}

// assertMarked checks a request's mark. On a busy machine any request can be slow, which then comes first.
func assertMarked(t *testing.T, request spans, reason string) {
	t.Helper()
	root := request[slices.IndexFunc(request, func(s sdktrace.ReadOnlySpan) bool { return !s.Parent().IsValid() || s.Parent().IsRemote() })]
	if attr(root, retained) == "slow" {
		assert.Greater(t, root.EndTime().Sub(root.StartTime()), slow-time.Millisecond)
		reason = "slow"
	}
	for _, s := range request {
		assert.Equal(t, reason, attr(s, retained), s.Name())
	}
}

func TestEachNotableRequestIsExportedWholeAndOnce(t *testing.T) {
	const each, ordinary = 10, 400
	drive := func(s *shop, pause func(requests func())) {
		for i := range ordinary {
			s.get(t, fmt.Sprint("/items/fine-", i))
		}
		for _, way := range []string{"slow", "failed", "retried", "panic"} {
			s.getAll(t, way, each)
		}
		pause(func() { s.getAll(t, "paused", each) })
		s.serving.Wait()
	}
	everything := startPlainSDK(sdktrace.AlwaysSample())
	drive(startShop(t), func(requests func()) { requests() })
	want := byPath(everything.Ended())
	require.Len(t, want, ordinary+each*len(reasons))

	for name, sampler := range map[string]sdktrace.Sampler{"none sampled": never, "1% sampled": onePercent} {
		t.Run(name, func(t *testing.T) {
			f, exported := startWithSDK(t, sampler, fermata.WithSlow(slow))
			s := startShop(t)
			drive(s, func(requests func()) {
				var wg sync.WaitGroup
				defer wg.Wait()
				require.NoError(t, s.workers.StopTheWorld(t.Context(), "checkpoint", func(context.Context) error {
					wg.Go(requests)
					awaitInProgress(t, f, "wait", each)
					return nil
				}))
			})
			require.NoError(t, f.Flush(t.Context()))

			got, sampled := byPath(exported.Ended()), 0
			for path, whole := range want {
				way, _, _ := strings.Cut(strings.TrimPrefix(path, "/items/"), "-")
				request := got[path]
				if way == "fine" && request == nil {
					continue
				}
				require.ElementsMatch(t, whole.describe(), request.describe(), path)
				if way == "paused" {
					assert.Len(t, request, len(whole)+1, "with its worker.pause")
				}
				if sampler.ShouldSample(sdktrace.SamplingParameters{TraceID: request[0].SpanContext().TraceID()}).Decision == sdktrace.RecordAndSample {
					assertMarked(t, request, "")
					sampled++
				} else if way == "fine" {
					assertMarked(t, request, "slow")
				} else {
					assertMarked(t, request, reasons[way])
				}
			}
			assert.Equal(t, name == "1% sampled", sampled > 0)
			assert.EqualValues(t, len(got)-sampled, f.Stats().Exported)
			assert.Zero(t, f.Stats().LeftOut)
		})
	}
}

func TestBothEndsOfANotableCallAreExported(t *testing.T) {
	call := func(way string) {
		client, stop := startStock(t, grpc.StatsHandler(otelgrpc.NewServerHandler()))
		_, err := client.Check(t.Context(), &health.HealthCheckRequest{Service: way})
		assert.Equal(t, way == "failed", err != nil)
		stop()
	}
	for _, way := range []string{"slow", "failed"} {
		want := startPlainSDK(sdktrace.AlwaysSample())
		call(way)
		t.Run(way, func(t *testing.T) {
			f, exported := startWithSDK(t, never, fermata.WithSlow(slow))
			call(way)
			require.NoError(t, f.Flush(t.Context()))
			require.Len(t, exported.Ended(), 2)
			assert.ElementsMatch(t, spans(want.Ended()).describe(), spans(exported.Ended()).describe())
			for _, s := range exported.Ended() {
				assertMarked(t, spans{s}, way)
				assert.Equal(t, s.SpanKind() == trace.SpanKindServer, s.Parent().IsRemote())
			}
			recorded := dump(t, f, "span")
			assert.Equal(t, map[string]int{"client | true | false": 1, "server | true | true": 1}, tally(recorded, "kind", "request", "remote_parent"))
			for _, e := range recorded {
				assert.Equal(t, map[string]string{
					"rpc.system.name": "grpc", "rpc.method": "grpc.health.v1.Health/Check", "rpc.response.status_code": map[string]string{"slow": "OK", "failed": "INTERNAL"}[way],
				}, recordedAttributes(t, e))
			}
		})
	}
}

// propagated returns what a new shop sends to other services, for requests with and without a caller's trace.
func propagated(t *testing.T) []string {
	const caller = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-0"
	s := startShop(t)
	for i := range 200 {
		path := []string{"/items/fine-1", "/items/failed-1"}[i%2]
		s.get(t, path)
		if i < 8 {
			s.get(t, path, "Traceparent", fmt.Sprint(caller, i/2), "Tracestate", "vendor=1,other=2", "Baggage", "tenant=7")
		}
	}
	s.serving.Wait()
	require.Len(t, s.propagated, 2*(200+8))
	return s.propagated
}

func TestOtherServicesGetWhatThePlainSDKSends(t *testing.T) {
	startPlainSDK(onePercent)
	want := propagated(t)
	for _, decision := range []string{"-00 tracestate= ", "-01 tracestate= ", "-00 tracestate=vendor=1,other=2 baggage=tenant=7", "-01 tracestate=vendor"} {
		require.True(t, slices.ContainsFunc(want, func(line string) bool { return strings.Contains(line, decision) }), decision)
	}
	t.Run("WithSDK", func(t *testing.T) {
		startWithSDK(t, onePercent)
		assert.Equal(t, want, propagated(t))
	})
	t.Run("WithTracerProvider", func(t *testing.T) {
		start(t, fermata.WithTracerProvider(sdktrace.NewTracerProvider(sdkOptions(onePercent, tracetest.NewSpanRecorder())...)))
		assert.Equal(t, want, propagated(t))
	})
	t.Run("no provider", func(t *testing.T) {
		otel.SetTracerProvider(noop.NewTracerProvider())
		want := propagated(t)
		start(t)
		assert.Equal(t, want, propagated(t))
	})
}
