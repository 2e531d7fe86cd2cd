package safepoint

import (
	"context"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// Grace periods
//
// A grace period flags each worker that is inside, and counts those workers down as they leave or call
// Quiescent. It holds no worker and takes no token, so any number of grace periods can overlap anything.
//
// Invariant: wantGrace is set only on a worker that is inside, and is cleared when the worker leaves
// or calls Quiescent. Otherwise a later entry could prolong a grace period.

// A grace is one call of Quiesce or AfterQuiesce.
type grace struct {
	operation
	waitSet
	onElapsed func() // called once, by the goroutine that counts the last worker; it must not wait
}

// A graceWait is one grace period's wait for one worker.
type graceWait struct {
	arrival
	grace *grace
}

func (s *Synchronizer) newGrace(ctx context.Context, name string) *grace {
	g := new(grace)
	g.init(ctx, s, catalog.KindQuiesce, name)
	g.op, g.began = &g.operation, g.requested
	return g
}

// begin flags each worker that is inside. It reports whether there are any left to wait for;
// if there are none, it is for the caller to end the grace period.
func (g *grace) begin() bool {
	g.remaining.Store(1)
	for sh := range g.s.lockEachShard {
		for _, l := range []*list.List[Worker]{&sh.active, &sh.parked} {
			for w := range l.All() {
				if w.flagIf(isInside, wantGrace) {
					wait := &graceWait{grace: g}
					g.remaining.Add(1)
					g.add(&wait.arrival, w)
					w.graces = append(w.graces, wait)
				}
			}
		}
	}
	explore.Yield()
	return g.remaining.Add(-1) != 0
}

// endGraceWaits tells grace periods that a worker has left or is quiescent. The caller must have no lock.
func endGraceWaits(waits []*graceWait) {
	for _, wait := range waits {
		wait.markArrived()
		if wait.grace.remaining.Add(-1) == 0 {
			wait.grace.onElapsed()
		}
	}
}

// Quiesce waits until each worker that was inside at the call has left or called
// [Worker.Quiescent]; a poll is not enough. All that they did until then happens
// before it returns nil. It holds nobody, and later entries cannot delay it.
//
// If the wait outlasts ctx, or the timeout when ctx has no deadline, the error is a
// [*StallError] and what those workers read is still in use. Call it from outside:
// a worker that is inside waits for itself, even in Blocking.
func (s *Synchronizer) Quiesce(ctx context.Context, name string) (err error) {
	g := s.newGrace(ctx, name)
	defer func() { g.finish(0, clock.Now(), err) }()
	err = g.refusal()
	if err != nil {
		return err
	}
	done := make(chan struct{})
	g.onElapsed = func() { close(done) }
	if !g.begin() || g.spin() {
		return nil
	}
	defer g.end()
	g.watchStragglers()
	select {
	case <-done:
		return nil
	case <-g.limit().Done():
	}
	stragglers := g.stragglers()
	if len(stragglers) == 0 { // each has arrived, though it may not have been counted yet
		return nil
	}
	g.withdraw()
	return g.giveUp(g.limit().Err(), stragglers, "")
}

// withdraw stops waiting for the workers that are still inside.
func (g *grace) withdraw() {
	for _, d := range g.delays(delay.pending) {
		w := d.worker
		w.shard.mu.Lock()
		w.graces = slices.DeleteFunc(w.graces, func(wait *graceWait) bool { return wait.grace == g })
		if len(w.graces) == 0 {
			w.word.And(^wantGrace)
		}
		w.shard.mu.Unlock()
	}
}

// AfterQuiesce calls fn once, on a new goroutine, when a Quiesce called now would
// return nil. It does not wait, and may be called from inside a worker or a stop.
//
// It never gives up. If fn is still waiting after the synchronizer's timeout, that is reported
// as a stall, for at most one function in each timeout. See also [Synchronizer.PendingQuiesce].
func (s *Synchronizer) AfterQuiesce(name string, fn func()) {
	if fn == nil {
		panic("safepoint: AfterQuiesce with a nil function")
	}
	g := s.newGrace(context.Background(), name)
	g.deferred = true
	g.onElapsed = func() {
		end := clock.Now()
		go func() {
			g.end()
			g.finish(0, end, nil)
			fn()
		}()
	}
	g.publish()
	if g.begin() {
		g.after(s.config.timeout, g.reportOverdue)
	} else {
		g.onElapsed()
	}
}

// reportOverdue reports an AfterQuiesce that is still waiting, unless another was reported
// within the timeout: one stuck worker delays them all.
func (g *grace) reportOverdue() {
	l := &g.s.inProgress
	l.mu.Lock()
	due := l.lastOverdue.IsZero() || time.Since(l.lastOverdue) >= g.s.config.timeout
	if due {
		l.lastOverdue = time.Now()
	}
	l.mu.Unlock()
	if !due {
		return
	}
	g.captureStacksThen(func() {
		if stragglers := g.stragglers(); len(stragglers) > 0 {
			g.s.report(g.stallError(context.DeadlineExceeded, stragglers, ""))
		}
	})
}

// A Pending is a function given to [Synchronizer.AfterQuiesce] that is still waiting.
type Pending struct {
	Name    string
	Waited  time.Duration
	Workers []string // the names of the workers that it waits for
}

// PendingQuiesce lists the AfterQuiesce functions that are still waiting, oldest first.
func (s *Synchronizer) PendingQuiesce() []Pending {
	s.mustNotBeZero()
	var pending []Pending
	for _, set := range s.inProgress.all() {
		if !set.op.deferred {
			continue
		}
		p := Pending{Name: set.op.name, Waited: time.Since(set.op.requested)}
		for _, d := range set.delays(delay.pending) {
			p.Workers = append(p.Workers, d.name)
		}
		if len(p.Workers) > 0 {
			pending = append(pending, p)
		}
	}
	return pending
}

// Quiescent declares that the worker no longer uses anything that it read earlier, so that
// grace periods need not wait for it to leave. It is not a safe point, and costs
// one load when none is waiting.
func (w *Worker) Quiescent() {
	if w.word.Load()&(phaseMask|wantGrace|permit) != running|permit {
		w.quiescent()
	}
}

func (w *Worker) quiescent() {
	w.mustNotBeZero()
	if !isInside(w.word.Load()) {
		w.misuse("Quiescent")
	}
	w.shard.mu.Lock()
	graces := w.graces
	w.graces = nil
	w.word.And(^wantGrace)
	w.shard.mu.Unlock()
	endGraceWaits(graces)
}
