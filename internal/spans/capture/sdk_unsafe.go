package capture

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"unsafe"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// An sdk is two of the SDK's providers, made from the host's options and so with the same processors.
type sdk struct {
	// live has the spans that the sampler keeps, and is the one that is shut down.
	live *sdktrace.TracerProvider
	// replaying samples every span. It allows each one attribute more, so that the mark displaces none of the host's.
	replaying *sdktrace.TracerProvider

	// The host's own, which the SDK does not hand out. With them, a span that is dropped never reaches the SDK.
	// If they cannot be found, both are nil and live is asked for each span, which costs more.
	sampler sdktrace.Sampler
	ids     sdktrace.IDGenerator

	maxAttributes, maxEvents, maxLinks int
	recordsPanics                      bool
}

// The names of the SDK's fields. They are variables so that tests can rename them.
var samplerField, idsField, limitsField = "sampler", "idGenerator", "spanLimits"

// field returns a private field of the SDK's provider, if it still has one of that name and type.
func field[T any](provider *sdktrace.TracerProvider, name string) (value T, ok bool) {
	f := reflect.ValueOf(provider).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return value, false
	}
	return *(*T)(unsafe.Pointer(f.UnsafeAddr())), true
}

func newSDK(options []sdktrace.TracerProviderOption) *sdk {
	build := func(more ...sdktrace.TracerProviderOption) *sdktrace.TracerProvider {
		return sdktrace.NewTracerProvider(slices.Concat(options, more)...)
	}
	plain := build()
	s := &sdk{live: plain, maxAttributes: math.MaxInt, maxEvents: math.MaxInt, maxLinks: math.MaxInt}
	sampler, hasSampler := field[sdktrace.Sampler](plain, samplerField)
	ids, hasIDs := field[sdktrace.IDGenerator](plain, idsField)
	if !hasIDs {
		ids = randomIDs{}
	}
	if hasSampler && hasIDs && rootsHaveNoFlags() {
		s.sampler, s.ids = sampler, ids
		s.live = build(told{sampler, ids}.options()...)
	}
	replaying := told{sdktrace.AlwaysSample(), ids}.options()
	if limits, ok := field[sdktrace.SpanLimits](plain, limitsField); ok {
		s.maxAttributes, s.maxEvents, s.maxLinks = limitOf(limits.AttributeCountLimit), limitOf(limits.EventCountLimit), limitOf(limits.LinkCountLimit)
		if s.maxAttributes < math.MaxInt {
			limits.AttributeCountLimit++
		}
		replaying = append(replaying, sdktrace.WithRawSpanLimits(limits))
	}
	s.replaying = build(replaying...)
	disabled, _ := field[bool](plain, "panicRecordingDisabled")
	s.recordsPanics = !disabled
	return s
}

// limitOf converts one of the SDK's limits, of which a negative one is none.
func limitOf(limit int) int {
	if limit < 0 {
		return math.MaxInt
	}
	return limit
}

// rootsHaveNoFlags reports whether the SDK makes a span's flags as decide does. The specification
// lets it set the random flag on a root, which no release has done yet.
func rootsHaveNoFlags() bool {
	_, root := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())).Tracer("").Start(context.Background(), "")
	return root.SpanContext().TraceFlags() == 0
}

// resourceOf returns the resource of an SDK's provider, or else the one that the environment describes.
func resourceOf(provider trace.TracerProvider) *resource.Resource {
	if sdk, ok := provider.(*sdktrace.TracerProvider); ok {
		if r, ok := field[*resource.Resource](sdk, "resource"); ok {
			return r
		}
	}
	return resource.Default()
}

// told is the sampler and id generator that answer from a handoff. For a span with none, they ask those in their fields.
type told struct {
	sampler sdktrace.Sampler
	ids     sdktrace.IDGenerator
}

func (t told) options() []sdktrace.TracerProviderOption {
	return []sdktrace.TracerProviderOption{sdktrace.WithSampler(t), sdktrace.WithIDGenerator(t)}
}

func decidedIn(ctx context.Context) *handoff {
	if h := activeHandoff(ctx); h != nil && h.decided {
		return h
	}
	return nil
}

func (t told) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	if h := decidedIn(ctx); h != nil {
		return h.ids.TraceID(), h.ids.SpanID()
	}
	return t.ids.NewIDs(ctx)
}

func (t told) NewSpanID(ctx context.Context, traceID trace.TraceID) trace.SpanID {
	if h := decidedIn(ctx); h != nil {
		return h.ids.SpanID()
	}
	return t.ids.NewSpanID(ctx, traceID)
}

func (t told) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if h := decidedIn(p.ParentContext); h != nil {
		h.decided = false // a processor may start a span of its own in this context
		return h.result
	}
	return t.sampler.ShouldSample(p)
}

func (told) Description() string { return "Fermata" }

// randomIDs is like the SDK's default generator, which it does not export.
type randomIDs struct{}

func (r randomIDs) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id, r.NewSpanID(ctx, id)
}

func (randomIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], max(rand.Uint64(), 1))
	return id
}
