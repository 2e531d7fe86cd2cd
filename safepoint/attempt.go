package safepoint

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

// abandoned is set in an attempt's count once it has released its workers unfinished.
// The count below it goes on, to tell when the last late worker has arrived.
const abandoned = 1 << 62

// An attempt is one try at stopping every worker.
type attempt struct {
	round
	stop     *stop
	number   int
	patience time.Duration
	armed    clock.Ticks
	released chan struct{}

	workers, running int                  // as arming found them
	last             atomic.Pointer[debt] // the latest to arrive
	pause            *sched.Pause         // written before released is closed
}

// arm closes the gate, and demands the arrival of each running worker.
func (a *attempt) arm() {
	s := a.s
	a.pending.Store(1)
	a.began, a.armed = time.Now(), clock.Now()
	s.gate.Store(a)
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		a.workers += sh.active.Len() + sh.parked.Len()
		for w := range sh.active.All() {
			a.demand(w)
		}
		a.running += sh.active.Len()
		sh.mu.Unlock()
	}
	s.interruptWaiters()
	explore.Yield()
	a.pending.Add(-1)
}

// pay counts the arrival of a worker, which is safe and holds no lock.
func (a *attempt) pay(d *debt) {
	a.last.Store(d)
	switch a.pending.Add(-1) {
	case abandoned:
		a.stop.retry(a)
		fallthrough
	case 0:
		wake.Signal(a.stop.wake)
	}
}

// await waits until all have arrived, the patience is spent or the deadline has come.
func (a *attempt) await() {
	if a.pending.Load() == 0 {
		return
	}
	if processors := runtime.GOMAXPROCS(0); processors > 1 && a.running <= processors && a.spin() {
		return
	}
	st := a.stop
	a.sweep()
	a.after(min(a.patience, defaultPatience)/4, a.probe)
	// Workers that wait for a held one arrive as soon as it is released, so they can
	// be seen late only now. The hold ends on time whatever the capture does.
	if st.elusive {
		a.after(min(a.patience, time.Until(st.deadline))/2, a.capture)
	} else if a.patience > defaultPatienceLimit {
		a.after(st.captureDelay(), a.capture)
	}
	timer := time.NewTimer(a.patience - time.Since(a.began))
	defer timer.Stop()
	for a.pending.Load() != 0 {
		select {
		case <-st.wake:
		case <-timer.C:
			a.collect() // the sweep's timer may be as late as this one
			return
		case <-st.limit().Done():
			return
		}
	}
}

// release opens the gate, and wakes those that it held.
func (a *attempt) release(blame string, now clock.Ticks) {
	*a.pause = sched.Pause{SafepointID: a.stop.id, Operation: a.stop.name, Straggler: blame, Start: a.armed, End: now}
	a.s.lastPause.Store(a.pause)
	a.s.gate.Store(nil)
	explore.Yield()
	close(a.released)
}

// hold makes a worker that countHeld has counted wait for the release. It reports
// false if giveUp came first.
func (a *attempt) hold(ctx context.Context, w *Worker, giveUp <-chan struct{}) (released bool) {
	st, start := a.stop, clock.Now()
	defer st.uncountHeld()
	fields := catalog.PauseFields{SafepointID: st.id, Operation: st.name, Worker: w.name, WorkerID: uint64(w.tag.ID), Attempt: a.number}
	select {
	case <-a.released:
		released, fields.Straggler = true, a.pause.Straggler
	case <-giveUp:
		fields.Straggler = blame(a.filter((*debt).late))
	}
	end := clock.Now()
	stats.PauseTime.Observe(stats.Key{Operation: st.name}, end-start)
	catalog.Pause.Emit(ctx, start, end, fields)
	return released
}

// blame names late workers for the events of those who waited.
func blame(late []*debt) string {
	names := make([]string, min(len(late), shown))
	for i := range names {
		names[i] = late[i].name
	}
	if more := len(late) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
