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

// A Tag labels the goroutine that wears it, beside the labels it already has.
type Tag struct {
	ID           ID
	host, merged unsafe.Pointer // the labels last found, and those with ID added
	name         string
}

// Wear labels the calling goroutine. It allocates only when the goroutine's own
// labels are not those of the last call.
func (t *Tag) Wear(context.Context) {
	if host := getLabels(); host != t.host || t.merged == nil {
		t.merge(host)
	}
	setLabels(t.merged)
}

func (t *Tag) merge(host unsafe.Pointer) {
	t.host = host
	t.merged = reflect.ValueOf(t.ID.On(contextOf(host), t.name).Value(contextKey)).UnsafePointer()
}

// Remove gives the goroutine back the labels it had, unless the host has replaced them.
func (t *Tag) Remove(context.Context) {
	if now := getLabels(); now == t.merged || t.among(now) {
		setLabels(t.host)
	}
}

func (t *Tag) among(labels unsafe.Pointer) bool {
	value, _ := pprof.Label(contextOf(labels), workerKey)
	return value == strconv.FormatUint(uint64(t.ID), 10)
}

var labelsType = reflect.TypeOf(ID(0).On(context.Background(), "").Value(contextKey)).Elem()

// contextOf is the inverse of pprof.SetGoroutineLabels.
func contextOf(labels unsafe.Pointer) context.Context {
	if labels == nil {
		return context.Background()
	}
	return context.WithValue(context.Background(), contextKey, reflect.NewAt(labelsType, labels).Interface())
}
