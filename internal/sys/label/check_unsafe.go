//go:build !purego

package label

import (
	"context"
	"reflect"
	"runtime/pprof"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The checks run at start, when a goroutine profile is cheapest and no straggler waits for one.
func init() {
	defer setLabels(getLabels()) // the checks change this goroutine's labels
	pointersWork = checkPointers(getLabels, setLabels)
	textWorks = checkProfile(takeText)
}

// checkPointers reports whether a goroutine's labels are the pointer that pprof keeps in a
// context, and notes its type. It gives set only a pointer that it has seen Go use.
func checkPointers(get func() unsafe.Pointer, set func(unsafe.Pointer)) bool {
	if contextKey == nil {
		return false
	}
	ctx := ID(1).On(context.Background(), "")
	labelsType = reflect.TypeOf(ctx.Value(contextKey)).Elem()
	pprof.SetGoroutineLabels(ctx)
	if get() != pointerIn(ctx) {
		return false
	}
	pprof.SetGoroutineLabels(context.Background())
	if get() != nil {
		return false
	}
	set(pointerIn(ctx))
	return get() == pointerIn(ctx)
}

// checkProfile reports whether take finds the calling goroutine by both kinds of label, with
// the right count and stack.
func checkProfile(take func(taken func()) *Snapshot) bool {
	const outer, inner = ^ID(0), ^ID(1) // no worker has these
	pprof.SetGoroutineLabels(inner.On(outer.On(context.Background(), ""), ""))
	snapshot := take(func() {})
	groups := snapshot.byWorker[inner]
	if len(groups) != 1 || groups[0].count != 1 || len(snapshot.byOuter[outer]) != 1 {
		return false
	}
	found, truncated := groups[0].stack()
	frames, root := found.Frames(), stack.RootHere().Frames()
	if len(root) == 0 || stack.Count(frames, stack.FunctionOf(checkProfile)) != 1 {
		return false
	}
	whole := frames[len(frames)-1] == root[len(root)-1] // GODEBUG can make the profile shallow
	return !whole || !truncated
}
