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

// A Tag labels the goroutine that wears it, beside the labels it already has. Its steps
// are separate methods so that each is inlined: calls are most of what they cost.
type Tag struct {
	ID           ID
	host, merged unsafe.Pointer // the labels last found, and those with ID added
	name         string
}

// Fits reports whether the calling goroutine has the labels that the tag was fitted to.
func (t *Tag) Fits(context.Context) bool { return getLabels() == t.host && t.merged != nil }

// Fit prepares the tag for the calling goroutine. It allocates.
func (t *Tag) Fit(context.Context) {
	t.host = getLabels()
	t.merged = reflect.ValueOf(t.ID.On(contextOf(t.host), t.name).Value(contextKey)).UnsafePointer()
}

// Wear labels the calling goroutine with a tag that fits it.
func (t *Tag) Wear() { setLabels(t.merged) }

// Worn reports whether the calling goroutine's labels are just as Wear left them.
func (t *Tag) Worn() bool { return getLabels() == t.merged }

// WornAmongOthers reports whether the host has added to those labels, and not replaced them.
func (t *Tag) WornAmongOthers() bool {
	value, _ := pprof.Label(contextOf(getLabels()), workerKey)
	return value == strconv.FormatUint(uint64(t.ID), 10)
}

// Remove gives the goroutine back the labels it had.
func (t *Tag) Remove(context.Context) { setLabels(t.host) }

var labelsType = reflect.TypeOf(ID(0).On(context.Background(), "").Value(contextKey)).Elem()

// contextOf is the inverse of pprof.SetGoroutineLabels.
func contextOf(labels unsafe.Pointer) context.Context {
	if labels == nil {
		return context.Background()
	}
	return context.WithValue(context.Background(), contextKey, reflect.NewAt(labelsType, labels).Interface())
}
