package capture

import (
	"context"
	"encoding/binary"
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
	deciding *sdktrace.TracerProvider // just as the host asked for it
	told     *sdktrace.TracerProvider // it gives a span the ids and the decision of its handoff

	// The host's own, which the SDK does not hand out. With them, a span that is dropped never reaches the SDK.
	// If they cannot be found, both are nil and deciding is asked for each span, which costs more.
	sampler sdktrace.Sampler
	ids     sdktrace.IDGenerator

	limits        sdktrace.SpanLimits
	recordsPanics bool
}

// The names of the SDK's fields. They are variables so that tests can rename them.
var samplerField, idsField = "sampler", "idGenerator"

// field returns a private field of the SDK's provider, if it still has one of that name and type.
func field[T any](provider *sdktrace.TracerProvider, name string) (value T, ok bool) {
	f := reflect.ValueOf(provider).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return value, false
	}
	return *(*T)(unsafe.Pointer(f.UnsafeAddr())), true
}

func newSDK(options []sdktrace.TracerProviderOption) *sdk {
	s := &sdk{deciding: sdktrace.NewTracerProvider(options...), limits: sdktrace.NewSpanLimits()}
	sampler, hasSampler := field[sdktrace.Sampler](s.deciding, samplerField)
	ids, hasIDs := field[sdktrace.IDGenerator](s.deciding, idsField)
	if hasSampler && hasIDs && rootsHaveNoFlags() {
		s.sampler, s.ids = sampler, ids
	} else {
		ids = randomIDs{}
	}
	if limits, ok := field[sdktrace.SpanLimits](s.deciding, "spanLimits"); ok {
		s.limits = limits
	}
	disabled, _ := field[bool](s.deciding, "panicRecordingDisabled")
	s.recordsPanics = !disabled
	s.told = sdktrace.NewTracerProvider(slices.Concat(options, []sdktrace.TracerProviderOption{sdktrace.WithSampler(told{}), sdktrace.WithIDGenerator(told{ids})})...)
	return s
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

// told is the sampler and id generator that answer from a handoff. A span with none is sampled, with new ids.
type told struct{ ids sdktrace.IDGenerator }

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

func (told) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if h := decidedIn(p.ParentContext); h != nil {
		h.decided = false // a processor may start a span of its own in this context
		return h.result
	}
	return sdktrace.AlwaysSample().ShouldSample(p)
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
