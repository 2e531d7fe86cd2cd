package event

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/trace"
)

type sought struct{ N int64 }

var soughtKind = Define("test.sought", reflect.TypeFor[sought](), General, Setting{}, nil)

func TestALookThatMissesANewBlockLosesNothing(t *testing.T) {
	ring := NewRing(16 * MinRing)
	ring.Select(func(name string, _ Setting) Setting { return Setting{On: name == soughtKind.Name} })
	defer ring.Select(nil)
	id := trace.TraceID{15: 1}
	ctx := trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID{1}}))
	before := ring.Snapshot()
	before.Close()
	for range blockWords {
		soughtKind.Instant(ctx, unsafe.Pointer(&sought{}))
	}

	// This is what a snapshot can be if its goroutine is preempted while those events are emitted.
	snap := ring.Snapshot()
	defer snap.Close()
	partial := &Snapshot{Taken: before.Taken, pinned: slices.Clone(snap.pinned)}
	second := slices.IndexFunc(partial.pinned, func(b *block) bool { return b.first.Number() > 0 })
	partial.pinned = slices.Delete(partial.pinned, second, second+1)

	finder, search, found := NewFinder(ring), Search{Traces: map[[16]byte]bool{id: false}}, 0
	finder.lookIn(partial, search, func(Record, ID) { found++ })
	finder.Look(search, func(Record, ID) { found++ })
	assert.Equal(t, blockWords, found)
}
