package safepoint

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/label"
)

// A watchdog reports a stop's function that is still running at the deadline of its
// context, or has run for the synchronizer's timeout.
type watchdog struct {
	st       *stop
	deadline time.Time    // the context's, if any
	began    atomic.Int64 // as a Duration since the request, plus one; 0 before, and -1 after

	mu    sync.Mutex
	timer *time.Timer
}

// start is called before arming, because a new timer may wake a thread.
func (d *watchdog) start(st *stop) {
	d.st = st
	if tag := &st.s.functionTag; !tag.Fits(st.ctx) {
		tag.Fit(st.ctx)
	}
	first := st.s.timeout
	if !st.ownDeadline {
		d.deadline, first = st.deadline, min(first, time.Until(st.deadline))
	}
	d.checkIn(first)
}

// checkIn sets the timer, unless the stop is over.
func (d *watchdog) checkIn(wait time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.began.Load() >= 0 {
		d.timer = time.AfterFunc(wait, d.check)
	}
}

//go:noinline
func (d *watchdog) call(ctx context.Context, fn func(context.Context) error) error {
	d.began.Store(int64(time.Since(d.st.requested)) + 1)
	defer d.began.Store(-1)
	tag := &d.st.s.functionTag
	tag.Wear()
	defer func() {
		if tag.Worn() || tag.WornAmongOthers() {
			tag.Remove(d.st.ctx)
		}
	}()
	return fn(ctx)
}

func (d *watchdog) stop() {
	d.began.Store(-1)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer.Stop()
}

func (d *watchdog) check() {
	st := d.st
	began := time.Duration(d.began.Load())
	if began < 0 {
		return
	}
	if began == 0 { // still waiting for workers
		d.checkIn(min(st.s.timeout, defaultPatienceLimit))
		return
	}
	start := st.requested.Add(began - 1)
	due := start.Add(st.s.timeout)
	if !d.deadline.IsZero() {
		due = earlier(due, d.deadline)
	}
	if wait := time.Until(due); wait > 0 {
		d.checkIn(wait)
		return
	}
	function := Straggler{Name: st.name, Late: time.Since(start)}
	st.s.camera.request(func() *shot {
		running := false
		return &shot{
			taken: func() { running = d.began.Load() > 0 },
			develop: func(snapshot *label.Snapshot) {
				if found := snapshot.Stack(st.s.functionTag.ID, stopFunction); running && found != nil {
					function.describe(newSighting(found, nil))
				}
				st.s.report(&StallError{
					Operation: st.name, Kind: st.kind, Waited: function.Late, Overrun: true,
					Stragglers: []Straggler{function}, Err: context.DeadlineExceeded,
				})
			},
		}
	})
}
