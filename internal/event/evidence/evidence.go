// Package evidence gets the events of a failure onto disk before the failure is reported,
// because whoever is told of it may end the process.
package evidence

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// maxWait is how long a report waits for a disk that is slow or hung.
const maxWait = time.Second

type saver struct{ save func(context.Context) }

var (
	mu     sync.Mutex
	savers []*saver // guarded by mu; never changed in place

	// These count the calls of Save inside a pause: all so far, and those that have been made good.
	postponed, madeGood atomic.Uint64
)

// Register makes Save call save, which must return when its context ends.
func Register(save func(context.Context)) (unregister func()) {
	s := &saver{save}
	mu.Lock()
	defer mu.Unlock()
	savers = append(slices.Clip(savers), s)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		savers = slices.DeleteFunc(slices.Clone(savers), func(other *saver) bool { return other == s })
	}
}

// Pauses are the functions that call the user's code while workers are held. Package safepoint sets them.
var Pauses []stack.Function

// Save returns once every event emitted so far is in the files of each recorder that has any, or
// after maxWait. Inside a pause it leaves that to [SaveIfPostponed], since no pause may wait for I/O.
func Save() {
	mu.Lock()
	current := savers
	mu.Unlock()
	if len(current) > 0 && stack.Inside(Pauses...) {
		postponed.Add(1)
		return
	}
	// An older count may overwrite a newer one, which costs only one more save.
	defer madeGood.Store(postponed.Load())
	if len(current) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxWait)
	defer cancel()
	var saving sync.WaitGroup
	for _, s := range current {
		saving.Go(func() { s.save(ctx) })
	}
	saving.Wait()
}

// SaveIfPostponed is called after each pause. It costs two loads unless there is something to save.
func SaveIfPostponed() {
	if postponed.Load() != madeGood.Load() {
		Save()
	}
}
