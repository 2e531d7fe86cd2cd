package capture

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func awaitWholeAllowance(t *testing.T, p *Provider) {
	testutil.Until(t, "the allowance is whole", func() bool {
		runtime.GC()
		return p.allowance.spans.Load() == sharedSpans && p.allowance.bytes.Load() == sharedBytes
	})
}

func TestAMillionSpansThatNeverEnd(t *testing.T) {
	p, _ := dropping(t, Config{Slow: time.Hour})
	grown, tracer := heapGrowth(t), p.Tracer("")
	for range 10_000 {
		ctx, _ := tracer.Start(bg, "request")
		for range 99 {
			tracer.Start(ctx, "child")
		}
	}
	assert.Less(t, grown(), 12.0)
	tracked := 0
	p.open.each(func(*openSpan) { tracked++ })
	assert.LessOrEqual(t, tracked, maxOpen)
	assert.EqualValues(t, 1_000_000-tracked, p.Stats().Untracked)
	awaitWholeAllowance(t, p)
}

func TestATraceOfAHundredThousandSpans(t *testing.T) {
	p, exported := dropping(t, Config{})
	grown, tracer := heapGrowth(t), p.Tracer("")
	ctx, root := tracer.Start(bg, "request")
	for range 100_000 - 1 {
		_, child := tracer.Start(ctx, "child", trace.WithAttributes(attribute.Int("a", 1)))
		child.End()
	}
	assert.Less(t, grown(), 2.0)
	fail(root)
	require.NoError(t, p.Flush(bg))
	require.Len(t, exported.Ended(), maxSpans)
	assert.EqualValues(t, 100_000-maxSpans, valueOf(exported.Ended()[maxSpans-1], omittedKey))
	assert.Equal(t, Stats{Notable: 1, Exported: 1, SpansLeftOut: 100_000 - maxSpans}, p.Stats())
	assert.EqualValues(t, sharedSpans, p.allowance.spans.Load())
}

func TestLongLivedRequestsShareOneAllowance(t *testing.T) {
	p, _ := dropping(t, Config{Slow: time.Hour})
	grown, tracer := heapGrowth(t), p.Tracer("")
	var roots []trace.Span
	for range 200 {
		ctx, root := tracer.Start(bg, "stream")
		roots = append(roots, root)
		for range 1000 {
			_, child := tracer.Start(ctx, "message", trace.WithAttributes(attribute.Int("a", 1), attribute.Int("b", 2)))
			child.End()
		}
	}
	assert.Less(t, grown(), 40.0)
	for _, root := range roots {
		root.End()
	}
	assert.EqualValues(t, sharedSpans, p.allowance.spans.Load())
}

func TestHugeTextsAreBoundedAndCounted(t *testing.T) {
	huge := func() string { return strings.Repeat("x", 256<<10) }
	for name, tell := range map[string]func(trace.Span){
		"attribute":   func(s trace.Span) { s.SetAttributes(attribute.String("body", huge())) },
		"safe one":    func(s trace.Span) { s.SetAttributes(catalog.RouteKey.String(huge())) },
		"list":        func(s trace.Span) { s.SetAttributes(attribute.StringSlice("rows", []string{huge()})) },
		"name":        func(s trace.Span) { s.SetName(huge()) },
		"description": func(s trace.Span) { s.SetStatus(codes.Error, huge()) },
		"error":       func(s trace.Span) { s.RecordError(errors.New(huge())) },
		"link": func(s trace.Span) {
			s.AddLink(trace.Link{Attributes: []attribute.KeyValue{attribute.String("a", huge())}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, exported := dropping(t, Config{})
			grown := heapGrowth(t)
			var roots []trace.Span
			for range 16 {
				ctx, root := p.Tracer("").Start(bg, "request")
				roots = append(roots, root)
				for range 20 {
					_, child := p.Tracer("").Start(ctx, "child", trace.WithAttributes(attribute.String("db.system", "pg"), attribute.Int("other", 1)))
					tell(child)
					defer child.End()
				}
			}
			assert.Less(t, grown(), 36.0, "of 80")
			for _, root := range roots {
				fail(root)
			}
			t.Cleanup(func() { // once the children have ended
				require.NoError(t, p.Flush(bg))
				shortened := 0
				for _, s := range exported.Ended() {
					if valueOf(s, shortenedKey) != nil {
						shortened++
						assert.Equal(t, "pg", valueOf(s, "db.system"))
					} else if s.Parent().IsValid() {
						assert.EqualValues(t, 1, valueOf(s, "other"))
					}
				}
				assert.Len(t, exported.Ended(), 16*21)
				assert.InDelta(t, 16*20-sharedBytes/len(huge()), shortened, 2)
				assert.EqualValues(t, shortened, p.Stats().Shortened)
				assert.EqualValues(t, sharedBytes, p.allowance.bytes.Load())
			})
		})
	}
}

func TestASpanThatIsToldMuchKeepsOnlyWhatTheSDKWould(t *testing.T) {
	p, exported := dropping(t, Config{})
	_, span := p.Tracer("").Start(bg, "stream")
	text := strings.Repeat("x", 1000)
	for i := range 9000 {
		span.SetAttributes(attribute.Int("count", i), attribute.String("latest", text))
		span.AddEvent(text)
	}
	assert.Less(t, sharedBytes-p.allowance.bytes.Load(), int64(1<<20))
	fail(span)
	require.NoError(t, p.Flush(bg))
	s := exported.Ended()[0]
	assert.EqualValues(t, 8999, valueOf(s, "count"))
	assert.Equal(t, 9000-sdktrace.DefaultEventCountLimit, s.DroppedEvents())
}

func TestADroppedSpanAllocatesOnce(t *testing.T) {
	testutil.Listen(t, "span:throttle=1/1h")
	p, _ := dropping(t, Config{Slow: time.Hour})
	tracer := p.Tracer("")
	request := func(ctx context.Context, options ...trace.SpanStartOption) func() {
		return func() {
			_, span := tracer.Start(ctx, "GET /items/{id}", options...)
			span.End()
		}
	}
	ctx, _ := tracer.Start(bg, "parent")
	assert.Equal(t, 1.0, testing.AllocsPerRun(500, request(bg)))
	assert.Equal(t, 1.0, testing.AllocsPerRun(500, request(ctx)))
	assert.Equal(t, 2.0, testing.AllocsPerRun(500, request(bg, fourAttributes)), "OpenTelemetry's API copies the attributes")
}

var fourAttributes = trace.WithAttributes(
	attribute.String("http.request.method", "GET"), catalog.RouteKey.String("/items/{id}"), attribute.String("url.path", "/items/7"), attribute.Int("server.port", 80),
)
