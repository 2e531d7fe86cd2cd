// Package label finds the stack of a goroutine that does not cooperate. The
// goroutine wears a pprof label, and the goroutine profile is searched for it.
//
// A traceback of all goroutines would need no label, but stops the process while
// it prints. The profile stops it twice, for microseconds.
package label

import (
	"context"
	"runtime/pprof"
	"strconv"
)

// The label keys. A goroutine that wears a second tag over the first shows the
// first under outerKey.
const (
	workerKey = "fermata.worker"
	outerKey  = "fermata.outer"
)

// An ID is the value of a tag's label.
type ID uint64

// On returns ctx with id among its pprof labels.
func (id ID) On(ctx context.Context) context.Context {
	value := strconv.FormatUint(uint64(id), 10)
	if outer, ok := pprof.Label(ctx, workerKey); ok && outer != value {
		return pprof.WithLabels(ctx, pprof.Labels(outerKey, outer, workerKey, value))
	}
	return pprof.WithLabels(ctx, pprof.Labels(workerKey, value))
}

// Own reports whether key is one of this package's labels.
func Own(key string) bool { return key == workerKey || key == outerKey }

// contextKey is the key that package pprof keeps its labels under.
var contextKey = func() any {
	spy := &keySpy{Context: context.Background()}
	pprof.Label(spy, "")
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

// IsContextKey reports whether a context is being asked for its pprof labels.
func IsContextKey(key any) bool { return key == contextKey }
