package safepoint

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

// An aftermath is what a stop leaves for the next to wait for.
type aftermath struct {
	of       string        // the stop's name
	held     atomic.Int64  // workers held or not yet running again, plus one for the requester
	holds    atomic.Int64  // ever counted in held
	resumed  chan struct{} // closed when held reaches zero
	released clock.Ticks

	releasedAt, resumedAt time.Time
	pause                 time.Duration // how long the function's attempt held workers
	nextAttempt           time.Time     // the stop's last retryAt
}

// takeTurn waits until the stop may be armed. It then holds the queue's token.
func (st *stop) takeTurn() error {
	s := st.s
	if err := st.refusal(); err != nil {
		return err
	}
	select {
	case s.queue <- struct{}{}:
	default:
		select {
		case s.queue <- struct{}{}:
		case <-st.limit().Done():
			if ahead := s.serving.Load(); ahead != nil {
				return st.stall(st.limit().Err(), ahead.attempt().stragglers(), ahead.name)
			}
			return st.stall(st.limit().Err(), nil, "")
		}
	}
	if previous := s.previous; !st.rest(previous) {
		<-s.queue
		return st.stall(st.limit().Err(), nil, previous.of)
	}
	st.queued = time.Since(st.requested)
	return nil
}

// rest gives workers their share of time after the previous stop.
func (st *stop) rest(previous *aftermath) bool {
	if previous == nil {
		return true
	}
	st.retryAt = previous.nextAttempt
	until := st.retryAt
	if previous.holds.Load() > 0 {
		latest := previous.releasedAt.Add(st.s.patienceLimit)
		if !st.sleepUntil(latest, previous.resumed) {
			return false
		}
		if wake.Closed(previous.resumed) {
			until = later(until, earlier(previous.resumedAt.Add(previous.pause), latest))
		}
	}
	return st.sleepUntil(until, nil)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// countHeld counts a worker that is about to be held, unless the stop is over.
func (st *stop) countHeld() bool {
	for n := st.held.Load(); n > 0; n = st.held.Load() {
		if st.held.CompareAndSwap(n, n+1) {
			st.holds.Add(1)
			return true
		}
	}
	return false
}

func (st *stop) uncountHeld() {
	if st.held.Add(-1) != 0 {
		return
	}
	end, holds := st.released, st.holds.Load()
	if holds > 0 {
		end = clock.Now()
	}
	catalog.End.Emit(context.Background(), st.released, end, catalog.EndFields{SafepointID: st.id, Operation: st.name, Released: int(holds)})
	st.resumedAt = time.Now()
	close(st.resumed)
}
