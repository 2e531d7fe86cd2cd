//go:build explore

// Package explore lets a test choose how the library's goroutines interleave.
package explore

import (
	"math/rand/v2"
	"sync"
	"time"
)

var schedule struct {
	sync.Mutex
	random *rand.Rand
}

// Begin makes each Yield sleep for a time drawn from seed, until the returned
// function is called. In a testing/synctest bubble time moves only when every
// goroutine is blocked, so those sleeps decide who takes the next step.
func Begin(seed uint64) (end func()) {
	set := func(r *rand.Rand) {
		schedule.Lock()
		defer schedule.Unlock()
		schedule.random = r
	}
	set(rand.New(rand.NewPCG(seed, 0)))
	return func() { set(nil) }
}

// Yield marks a point at which another goroutine's step could matter.
func Yield() { yield() }

func yield() (exploring bool) {
	schedule.Lock()
	r := schedule.random
	if r == nil {
		schedule.Unlock()
		return false
	}
	// Most steps are short. A few outlast a whole attempt, as when a thread is descheduled.
	limit := 10 * time.Microsecond
	if n := r.IntN(100); n == 0 {
		limit = 10 * time.Millisecond
	} else if n < 10 {
		limit = 300 * time.Microsecond
	}
	d := 1 + time.Duration(r.Int64N(int64(limit)))
	schedule.Unlock()
	time.Sleep(d)
	return true
}

// A Mutex waits by sleeping, because a bubble's time stands still while a
// goroutine waits for a [sync.Mutex].
type Mutex struct{ sync.Mutex }

// Lock yields before each try.
func (m *Mutex) Lock() {
	for yield() {
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
