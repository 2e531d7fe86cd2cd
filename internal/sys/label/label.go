// Package label finds the stack of a goroutine that does not cooperate. The
// goroutine carries a pprof label, and the goroutine profile is searched for it.
//
// A traceback of all goroutines would need no label, but stops the process while
// it prints. The profile stops it twice, for microseconds.
package label

import (
	"context"
	"maps"
	"reflect"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// The label keys. A goroutine that is given a second tag shows the first
// under outerKey.
const (
	workerKey = "fermata.worker"
	outerKey  = "fermata.outer"
	nameKey   = "fermata.name"
)

// An ID is the value of a tag's label.
type ID uint64

// Naming is positive while CPU samples need their workers' names. A Run's worker has a
// new name each time, which is otherwise not worth an allocation.
var Naming atomic.Int32

// On returns ctx with id among its pprof labels, and name unless that is "".
func (id ID) On(ctx context.Context, name string) context.Context {
	value := strconv.FormatUint(uint64(id), 10)
	labels := []string{workerKey, value}
	if outer, ok := pprof.Label(ctx, workerKey); ok && outer != value {
		labels = append(labels, outerKey, outer)
	}
	if _, inherited := pprof.Label(ctx, nameKey); name != "" || inherited {
		labels = append(labels, nameKey, name)
	}
	return pprof.WithLabels(ctx, pprof.Labels(labels...))
}

// Own reports whether key is one of this package's labels.
func Own(key string) bool { return key == workerKey || key == outerKey || key == nameKey }

// Text returns labels as "key=value, key=value", sorted. A key or value that could be misread
// is quoted as in Go, so that [Parse] gives the labels back.
func Text(labels map[string]string) string {
	if len(labels) == 0 {
		return ""
	}
	pairs := slices.Sorted(maps.Keys(labels))
	for i, key := range pairs {
		pairs[i] = quote(key, true) + "=" + quote(labels[key], false)
	}
	return strings.Join(pairs, separator)
}

// Describe splits a profile sample's labels into its worker's and the host's.
func Describe(labels map[string][]string) (id uint64, name, others string) {
	host := map[string]string{}
	for key, values := range labels {
		if !Own(key) {
			host[key] = strings.Join(values, " ")
		}
	}
	id, _ = strconv.ParseUint(strings.Join(labels[workerKey], ""), 10, 64) // 0 is no worker
	return id, strings.Join(labels[nameKey], ""), Text(host)
}

// contextKey is the key under which package pprof keeps a pointer to the labels in a context.
// It is nil if this Go keeps labels in some other way.
var contextKey = findContextKey(pprof.Label)

// findContextKey learns the key by watching a look-up, and checks that it leads to the labels.
func findContextKey(lookUp func(context.Context, string) (string, bool)) any {
	recorder := &keyRecorder{Context: context.Background()}
	lookUp(recorder, workerKey)
	if recorder.key == nil || !reflect.ValueOf(recorder.key).Comparable() {
		return nil
	}
	labels := ID(1).On(context.Background(), "").Value(recorder.key)
	id, _ := lookUp(context.WithValue(context.Background(), recorder.key, labels), workerKey)
	if id != "1" || reflect.ValueOf(labels).Kind() != reflect.Pointer {
		return nil
	}
	return recorder.key
}

// A keyRecorder is an empty context that notes the last key it was asked for.
type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}

// IsContextKey reports whether a context is being asked for its pprof labels.
func IsContextKey(key any) bool { return key == contextKey && key != nil }
