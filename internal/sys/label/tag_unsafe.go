//go:build !purego

package label

import (
	"context"
	"reflect"
	"runtime/pprof"
	"strconv"
	"unsafe"
)

// Go's runtime/proflabel.go promises to keep these two. The pointer is the value
// that pprof keeps in a context; what it points to is never read here.

//go:linkname getLabels runtime/pprof.runtime_getProfLabel
func getLabels() unsafe.Pointer

//go:linkname setLabels runtime/pprof.runtime_setProfLabel
func setLabels(unsafe.Pointer)

// These are set only at start.
var (
	pointersWork bool         // whether getLabels and setLabels are used
	labelsType   reflect.Type // what their pointers point to
)

// A Tag adds an ID to the labels that a goroutine already has. The goroutine calls Fit to prepare
// the labels, unless Fits says that they are prepared; then Wear to apply them; and at the end
// Remove. The steps are separate methods so that each is inlined: calls are most of what they cost.
type Tag struct {
	ID           ID
	host, merged unsafe.Pointer // the labels last found, and those with ID added; nil unless pointersWork
	name         string
	portable     *portableTag // nil if pointersWork
}

// Rename sets the name that the tag shows from its next Fit.
func (t *Tag) Rename(name string) {
	if t.name != name {
		t.name, t.merged, t.portable = name, nil, nil
	}
}

// Fits reports whether the tag is known to be prepared for the calling goroutine's labels.
func (t *Tag) Fits(context.Context) bool { return t.merged != nil && getLabels() == t.host }

// Fit prepares the tag for the calling goroutine. It allocates if the labels are new to it.
func (t *Tag) Fit(ctx context.Context) {
	if pointersWork {
		t.host = getLabels()
		t.merged = pointerIn(t.ID.On(contextOf(t.host), t.name))
		return
	}
	if t.portable == nil {
		t.portable = new(portableTag)
	}
	if !t.portable.preparedFor(ctx) {
		t.portable.prepare(ctx, t.ID, t.name)
	}
}

// Wear gives the calling goroutine the prepared labels.
func (t *Tag) Wear() {
	either(func() { setLabels(t.merged) }, func() { pprof.SetGoroutineLabels(t.portable.merged) })
}

// Worn reports whether the calling goroutine's labels are just as Wear left them. It is
// taken to be true where they cannot be read.
func (t *Tag) Worn() bool { return !pointersWork || getLabels() == t.merged }

// WornAmongOthers reports whether the host has added to those labels, and not replaced them.
func (t *Tag) WornAmongOthers() bool {
	if !pointersWork {
		return false
	}
	value, _ := pprof.Label(contextOf(getLabels()), workerKey)
	return value == strconv.FormatUint(uint64(t.ID), 10)
}

// Remove gives the goroutine back the labels it had, which are taken to be those in ctx where
// they could not be read.
func (t *Tag) Remove(ctx context.Context) {
	either(func() { setLabels(t.host) }, func() { pprof.SetGoroutineLabels(ctx) })
}

// either exists because the compiler inlines no function that makes two calls, unless they
// are calls of its parameters.
func either(direct, portable func()) {
	if pointersWork {
		direct()
	} else {
		portable()
	}
}

// pointerIn returns what pprof.SetGoroutineLabels would give to setLabels.
func pointerIn(ctx context.Context) unsafe.Pointer {
	return reflect.ValueOf(ctx.Value(contextKey)).UnsafePointer()
}

// contextOf is the inverse of pointerIn.
func contextOf(labels unsafe.Pointer) context.Context {
	if labels == nil {
		return context.Background()
	}
	return context.WithValue(context.Background(), contextKey, reflect.NewAt(labelsType, labels).Interface())
}
