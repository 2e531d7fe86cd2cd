package capture

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/test/testutil"
)

// A program makes random spans. Each has a number, from which come its ids and all that is done
// to it, so two runs with one seed do the same however their goroutines are scheduled.
type program struct {
	provider trace.TracerProvider
	late     sync.WaitGroup // children that may outlive their parents

	mu         sync.Mutex
	propagated map[uint64]propagation.MapCarrier // by number
}

type numberKey struct{}

// numberedIDs makes a span's ids of the number in its context.
type numberedIDs struct{}

func (g numberedIDs) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	binary.BigEndian.PutUint64(id[8:], ctx.Value(numberKey{}).(uint64))
	return id, g.NewSpanID(ctx, id)
}

func (numberedIDs) NewSpanID(ctx context.Context, _ trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], ctx.Value(numberKey{}).(uint64))
	return id
}

// A sampler decides by a span's number.
type sampler struct {
	decisions []sdktrace.SamplingDecision
	plain     bool // it adds no attributes
}

func (sampler) Description() string { return "test" }

func (s sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	n := p.ParentContext.Value(numberKey{}).(uint64)
	result := sdktrace.SamplingResult{Decision: s.decisions[n%uint64(len(s.decisions))], Tracestate: trace.SpanContextFromContext(p.ParentContext).TraceState()}
	if n%5 < 2 {
		result.Tracestate, _ = result.Tracestate.Insert("sampler", fmt.Sprint(n%97))
	}
	if n%7 < 3 && !s.plain {
		result.Attributes = []attribute.KeyValue{attribute.String("k1", fmt.Sprint(p.Name, p.Kind, len(p.Attributes), len(p.Links), p.TraceID))}
	}
	return result
}

// Given times are in this year, which tells them from the clock's.
const givenYear = 2021

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) time() time.Time { return time.Date(givenYear, 1, 1, 0, 0, 0, d.IntN(1e9), time.UTC) }

func (d dice) attributes() (all []attribute.KeyValue) {
	count, keys := d.IntN(5), 8
	if d.oneIn(40) {
		count, keys = 300, 200
	}
	for range count {
		key := attribute.Key(fmt.Sprint("k", d.IntN(keys)))
		all = append(all, []attribute.KeyValue{
			key.Int(d.Int()), key.Bool(true), key.Float64(d.Float64()), key.String(strings.Repeat("é", d.IntN(20))),
			key.StringSlice([]string{"a", "quite a long one"}), key.IntSlice([]int{1}), {}, attribute.String("http.route", "/a"),
		}[d.IntN(8)])
	}
	return all
}

func (d dice) remote() trace.SpanContext {
	state, _ := trace.ParseTraceState([]string{"", "vendor=a,other=b"}[d.IntN(2)])
	c := trace.SpanContextConfig{SpanID: trace.SpanID{7: 1}, TraceFlags: trace.TraceFlags(d.IntN(4)), TraceState: state, Remote: true}
	binary.BigEndian.PutUint64(c.TraceID[:], d.Uint64()|1)
	return trace.NewSpanContext(c)
}

func (d dice) link() trace.Link {
	return []trace.Link{{}, {Attributes: d.attributes()}, {SpanContext: d.remote(), Attributes: d.attributes()}}[d.IntN(3)]
}

func (d dice) startOptions() []trace.SpanStartOption {
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKind(d.IntN(8))), trace.WithAttributes(d.attributes()...)}
	for range d.IntN(3) * d.IntN(4) {
		options = append(options, trace.WithLinks(d.link()))
	}
	if d.oneIn(3) {
		options = append(options, trace.WithTimestamp(d.time()))
	}
	if d.oneIn(10) {
		options = append(options, trace.WithNewRoot())
	}
	return options
}

func (d dice) tell(span trace.Span) {
	event := []trace.EventOption{trace.WithAttributes(d.attributes()...), trace.WithTimestamp(d.time()), trace.WithStackTrace(true)}[:d.IntN(4)]
	switch d.IntN(8) {
	case 0, 1, 2:
		attributes := d.attributes()
		span.SetAttributes(attributes...)
		clear(attributes) // the caller may reuse it
	case 3:
		span.AddEvent(fmt.Sprint("event ", d.IntN(9)), event...)
	case 4:
		span.RecordError([]error{nil, errors.New("plain"), &fs.PathError{Err: fs.ErrClosed}, context.DeadlineExceeded}[d.IntN(4)], event...)
	case 5:
		span.AddLink(d.link())
	case 6:
		span.SetStatus(codes.Code(d.IntN(3)), fmt.Sprint("status ", d.IntN(9)))
	case 7:
		span.SetName(fmt.Sprint("renamed ", d.IntN(9)))
	}
}

// run makes a few requests at once, and returns what each span would have sent to another service.
func run(provider trace.TracerProvider, seed uint64) map[uint64]propagation.MapCarrier {
	p, d := &program{provider: provider, propagated: map[uint64]propagation.MapCarrier{}}, dice{rand.New(rand.NewPCG(seed, 0))}
	for range 3 {
		ctx, number := bg, d.Uint64()
		if d.oneIn(2) {
			ctx = trace.ContextWithRemoteSpanContext(ctx, d.remote())
		}
		p.late.Go(func() { p.span(ctx, number, 0) })
	}
	p.late.Wait()
	return p.propagated
}

func (p *program) span(ctx context.Context, number uint64, depth int) {
	d := dice{rand.New(rand.NewPCG(number, 1))}
	tracer := p.provider.Tracer([]string{"", "a", "b"}[d.IntN(3)], []trace.TracerOption{
		trace.WithInstrumentationVersion("v1"), trace.WithSchemaURL("schema"), trace.WithInstrumentationAttributes(attribute.Int("scope", 1)),
	}[:d.IntN(4)]...)
	ctx, span := tracer.Start(context.WithValue(ctx, numberKey{}, number), fmt.Sprint("span ", d.IntN(9)), d.startOptions()...)
	if d.oneIn(4) {
		ctx = trace.ContextWithSpan(bg, span)
	}
	sent := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, sent)
	p.mu.Lock()
	p.propagated[number] = sent
	p.mu.Unlock()

	ended := make(chan struct{})
	defer close(ended)
	var children sync.WaitGroup
	for range d.IntN(4 - depth) {
		number := d.Uint64()
		child := func() { p.span(ctx, number, depth+1) }
		switch d.IntN(5) {
		case 0:
			children.Go(child)
		case 1:
			p.late.Go(child)
		case 2:
			p.late.Go(func() { <-ended; child() })
		default:
			child()
		}
	}
	for range d.IntN(6) * d.IntN(6) {
		d.tell([]trace.Span{span, trace.SpanFromContext(ctx)}[d.IntN(2)])
	}
	children.Wait()
	options, panics := []trace.SpanEndOption{trace.WithStackTrace(d.oneIn(2)), trace.WithTimestamp(d.time().Add(time.Second))}[:d.IntN(3)], d.oneIn(8)
	text := testutil.PanicText(func() {
		defer span.End(options...)
		if panics {
			panic(fs.ErrClosed)
		}
	})
	if panics != (text == fs.ErrClosed.Error()) {
		panic("End changed a panic to: " + text)
	}
	d.tell(span)
	span.End()
}
