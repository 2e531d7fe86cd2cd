package capture

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

var seeds = flag.Uint64("seeds", 12, "how many random programs each test of conformance runs")

var (
	keepsAll = sampler{decisions: []sdktrace.SamplingDecision{sdktrace.RecordAndSample}}
	mixed    = sampler{decisions: []sdktrace.SamplingDecision{sdktrace.RecordAndSample, sdktrace.RecordOnly, sdktrace.Drop}}
	keepsNo  = sampler{decisions: []sdktrace.SamplingDecision{sdktrace.Drop, sdktrace.Drop, sdktrace.RecordOnly}}
)

func limitsOf(seed uint64) sdktrace.SpanLimits {
	l := sdktrace.NewSpanLimits()
	if seed%4 != 0 {
		n := []int{-1, 0, 3}[seed%4-1]
		l.AttributeCountLimit, l.EventCountLimit, l.LinkCountLimit, l.AttributePerEventCountLimit, l.AttributePerLinkCountLimit = n, n, n, n, n
		l.AttributeValueLengthLimit = 3 * n
	}
	return l
}

func hostOptions(seed uint64, s sampler) ([]sdktrace.TracerProviderOption, *tracetest.SpanRecorder) {
	seen := tracetest.NewSpanRecorder()
	return []sdktrace.TracerProviderOption{
		sdktrace.WithSampler(s), sdktrace.WithIDGenerator(numberedIDs{}), sdktrace.WithRawSpanLimits(limitsOf(seed)), sdktrace.WithSpanProcessor(seen),
	}, seen
}

// comparableSpans returns spans by their ids, without what differs from run to run.
func comparableSpans(t *testing.T, spans []sdktrace.ReadOnlySpan, since time.Time) map[trace.SpanID]tracetest.SpanStub {
	given := func(at time.Time) time.Time {
		if at.Year() == givenYear {
			return at
		}
		require.WithinRange(t, at, since.Add(-time.Millisecond), time.Now().Add(time.Millisecond))
		return time.Time{}
	}
	byID := map[trace.SpanID]tracetest.SpanStub{}
	for _, s := range tracetest.SpanStubsFromReadOnlySpans(spans) {
		s.StartTime, s.EndTime, s.ChildSpanCount = given(s.StartTime), given(s.EndTime), 0 // OTLP has no count, which depends on who ends first
		s.Attributes = append([]attribute.KeyValue{}, s.Attributes...)
		for i, e := range s.Events {
			s.Events[i].Time = given(e.Time)
			for j, a := range e.Attributes {
				if a.Key == "exception.stacktrace" {
					require.True(t, strings.HasPrefix(a.Value.AsString(), "goroutine "))
					e.Attributes[j] = a.Key.String("")
				}
			}
		}
		require.NotContains(t, byID, s.SpanContext.SpanID(), "a span is exported once")
		byID[s.SpanContext.SpanID()] = s
	}
	return byID
}

func requireSame(t *testing.T, want, got map[trace.SpanID]tracetest.SpanStub) {
	require.Equal(t, len(want), len(got))
	for id := range want {
		require.Equal(t, want[id], got[id])
	}
}

func isReplayed(s sdktrace.ReadOnlySpan) bool { return valueOf(s, catalog.RetainedKey) != nil }

// eachProgram runs a test for each seed, with and without the SDK's private fields.
func eachProgram(t *testing.T, test func(t *testing.T, seed uint64, fallback bool)) {
	testutil.EachProcs(t, func(t *testing.T) {
		for seed := range *seeds {
			fallback := seed%3 == 2
			t.Run(fmt.Sprintf("seed=%d,fallback=%t", seed, fallback), func(t *testing.T) {
				if fallback {
					rename(t, []*string{&samplerField, &idsField}[seed%2])
				}
				test(t, seed, fallback)
			})
		}
	})
}

func rename(t *testing.T, field *string) {
	old := *field
	*field = "renamed"
	t.Cleanup(func() { *field = old })
}

func TestTheSDKStillHasItsFields(t *testing.T) {
	s := newSDK(nil)
	assert.NotNil(t, s.sampler)
	assert.Equal(t, sdktrace.DefaultEventCountLimit, s.maxEvents)
}

func TestWhatTheSamplerKeepsAndWhatIsPropagatedAreUnchanged(t *testing.T) {
	eachProgram(t, func(t *testing.T, seed uint64, fallback bool) {
		for _, s := range []sampler{keepsAll, mixed} {
			for _, built := range []bool{true, false} {
				began := time.Now()
				options, want := hostOptions(seed, s)
				sent := run(sdktrace.NewTracerProvider(options...), seed)

				options, got := hostOptions(seed, s)
				c := Config{Wrapped: sdktrace.NewTracerProvider(options...)}
				if built {
					c = Config{BuildsSDK: true, SDK: options, Budget: 1 << 20}
				}
				p, err := New(c)
				require.NoError(t, err)
				p.Start()
				assert.Equal(t, built && !fallback, p.sdk != nil && p.sdk.sampler != nil)
				assert.Equal(t, sent, run(p, seed))
				require.NoError(t, p.Close(bg))
				requireSame(t, comparableSpans(t, want.Ended(), began), comparableSpans(t, slices.DeleteFunc(got.Ended(), isReplayed), began))
			}
		}
	})
}

func TestAReplayIsWhatSamplingWouldHaveExported(t *testing.T) {
	eachProgram(t, func(t *testing.T, seed uint64, fallback bool) {
		began, all, none := time.Now(), keepsAll, keepsNo
		all.plain, none.plain = fallback, fallback // the SDK does not hand on the attributes that a sampler gives a dropped span
		options, sampled := hostOptions(seed, all)
		run(sdktrace.NewTracerProvider(options...), seed)

		options, seen := hostOptions(seed, none)
		p := started(t, Config{Slow: -1 << 62}, options...) // so that a request that is given an end before its start is slow too
		run(p, seed)
		require.NoError(t, p.Flush(bg))

		got := comparableSpans(t, slices.DeleteFunc(seen.Ended(), func(s sdktrace.ReadOnlySpan) bool { return !s.SpanContext().IsSampled() }), began)
		for id, s := range got {
			require.Equal(t, catalog.RetainedKey, s.Attributes[0].Key)
			s.Attributes = s.Attributes[1:]
			got[id] = s
		}
		requireSame(t, comparableSpans(t, sampled.Ended(), began), got)
		assert.Equal(t, Stats{Notable: p.Stats().Exported, Exported: p.Stats().Notable}, p.Stats())
	})
}

func TestAHostThatMakesNoSpansPropagatesWhatItWasSent(t *testing.T) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	defer otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator())
	for _, provider := range []trace.TracerProvider{nil, noop.NewTracerProvider()} {
		log := testutil.Listen(t, "span")
		p, err := New(Config{})
		require.NoError(t, err)
		p.given = new(host)
		if provider != nil {
			p.given = newHost(provider)
		}
		p.Start()
		spans := 0
		for seed := range *seeds {
			sent := run(noop.NewTracerProvider(), seed)
			assert.Equal(t, sent, run(p, seed), "seed %d", seed)
			spans += len(sent)
		}
		require.NoError(t, p.Close(bg))
		ids := map[trace.SpanID]bool{}
		for _, e := range log.Events() {
			ids[e.SpanContext().SpanID()] = true
		}
		assert.Len(t, ids, spans, "each span is recorded with an id of its own")
	}
}

func TestAReplayHasTheTrueTimes(t *testing.T) {
	p, exported := dropping(t, Config{})
	beforeStart := time.Now()
	_, span := p.Tracer("").Start(bg, "request")
	afterStart := time.Now()
	time.Sleep(5 * time.Millisecond)
	beforeEnd := time.Now()
	fail(span)
	afterEnd := time.Now()
	require.NoError(t, p.Flush(bg))
	const slack = time.Millisecond // between the cycle counter and the system's clock
	assert.WithinRange(t, exported.Ended()[0].StartTime(), beforeStart.Add(-slack), afterStart.Add(slack))
	assert.WithinRange(t, exported.Ended()[0].EndTime(), beforeEnd.Add(-slack), afterEnd.Add(slack))
}

func TestWithUnknownLimitsTheSDKAppliesItsOwn(t *testing.T) {
	rename(t, &limitsField)
	limits := sdktrace.NewSpanLimits()
	limits.EventCountLimit = 200
	p, exported := dropping(t, Config{}, sdktrace.WithRawSpanLimits(limits))
	_, span := p.Tracer("").Start(bg, "request")
	for range 203 {
		span.AddEvent("event")
	}
	fail(span)
	require.NoError(t, p.Flush(bg))
	assert.Len(t, exported.Ended()[0].Events(), 200)
	assert.Equal(t, 3, exported.Ended()[0].DroppedEvents())
}
