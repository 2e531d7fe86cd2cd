package safepoint

import (
	"context"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/label"
)

// A grace is a wait for the workers that were inside when it began.
type grace struct {
	operation
	round
	elapsed  func() // called once, by whoever pays the last debt; it must not wait
	deferred bool   // it is an AfterQuiesce
}

func (s *Synchronizer) newGrace(ctx context.Context, name string) *grace {
	g := new(grace)
	g.init(ctx, s, catalog.KindQuiesce, name)
	g.round.s, g.grace, g.began = s, g, g.requested
	g.pending.Store(1)
	return g
}

// begin makes each worker that is inside owe its leaving, and reports whether any does.
func (g *grace) begin() bool {
	s := g.round.s
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		for _, l := range []*list.List[Worker]{&sh.active, &sh.parked} {
			for w := range l.All() {
				if w.flagIf(isInside, wantGrace) {
					g.pending.Add(1)
					w.graces = append(w.graces, g.add(w, 0))
				}
			}
		}
		sh.mu.Unlock()
	}
	explore.Yield()
	return g.pending.Add(-1) != 0
}

func payGraces(debts []*debt) {
	for _, d := range debts {
		d.settle()
		if g := d.round.grace; g.pending.Add(-1) == 0 {
			g.elapsed()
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
	if err := g.refusal(); err != nil {
		return err
	}
	done := make(chan struct{})
	g.elapsed = func() { close(done) }
	if !g.begin() || g.spin() {
		return nil
	}
	defer g.end()
	g.watch(g.captureDelay())
	select {
	case <-done:
		return nil
	case <-g.limit().Done():
	}
	stragglers := g.stragglers()
	if len(stragglers) == 0 { // each has settled, if not yet paid
		return nil
	}
	g.withdraw()
	return g.stall(g.limit().Err(), stragglers, "")
}

func (g *grace) withdraw() {
	for _, d := range g.owing() {
		w := d.worker
		w.shard.mu.Lock()
		if w.graces = slices.DeleteFunc(w.graces, func(other *debt) bool { return other == d }); len(w.graces) == 0 {
			w.word.And(^wantGrace)
		}
		w.shard.mu.Unlock()
	}
}

// AfterQuiesce calls fn once, on a new goroutine, when a Quiesce called now would
// return nil. It does not wait, and may be called from inside a worker or a stop.
//
// It never gives up. If fn is still waiting after the synchronizer's timeout, that
// is reported as a stall, of one such function in each timeout; see also [Synchronizer.PendingQuiesce].
func (s *Synchronizer) AfterQuiesce(name string, fn func()) {
	if fn == nil {
		panic("safepoint: AfterQuiesce with a nil function")
	}
	g := s.newGrace(context.Background(), name)
	g.elapsed = func() {
		end := clock.Now()
		go func() {
			g.end()
			g.finish(0, end, nil)
			fn()
		}()
	}
	g.deferred = true
	g.list()
	if !g.begin() {
		g.elapsed()
		return
	}
	g.after(s.timeout, g.reportOverdue)
	g.sweep()
}

// reportOverdue reports one function in each timeout, since one stuck worker pins them all.
func (g *grace) reportOverdue() {
	s := g.round.s
	s.waits.mu.Lock()
	due := s.waits.reported.IsZero() || time.Since(s.waits.reported) >= s.timeout
	if due {
		s.waits.reported = time.Now()
	}
	s.waits.mu.Unlock()
	if !due {
		return
	}
	s.camera.request(func() *shot {
		look := g.shot()
		if look == nil {
			return nil
		}
		return &shot{look.taken, func(snapshot *label.Snapshot) {
			look.develop(snapshot)
			if stragglers := g.stragglers(); len(stragglers) > 0 {
				_ = g.complain(context.DeadlineExceeded, stragglers, "") // the wait goes on
			}
		}}
	})
}

// A Pending is a function given to [Synchronizer.AfterQuiesce] that is still waiting.
type Pending struct {
	Name    string
	Waited  time.Duration
	Workers []string // the names of those that it waits for
}

// PendingQuiesce lists the AfterQuiesce functions that are still waiting, oldest first.
func (s *Synchronizer) PendingQuiesce() []Pending {
	var pending []Pending
	for _, r := range s.waits.all() {
		g := r.grace
		if g == nil || !g.deferred {
			continue
		}
		p := Pending{Name: g.name, Waited: time.Since(g.requested)}
		for _, d := range g.owing() {
			p.Workers = append(p.Workers, d.name)
		}
		if len(p.Workers) > 0 {
			pending = append(pending, p)
		}
	}
	return pending
}

// Quiescent declares that the worker holds on to nothing it read earlier, so that
// grace periods need not wait for it to leave. It is not a safe point, and costs
// one load when none is waiting.
func (w *Worker) Quiescent() {
	if w.word.Load()&(phaseMask|wantGrace) != 0 {
		w.quiescent()
	}
}

func (w *Worker) quiescent() {
	if !isInside(w.word.Load()) {
		w.misuse("Quiescent")
	}
	w.shard.mu.Lock()
	graces := w.graces
	w.graces = nil
	w.word.And(^wantGrace)
	w.shard.mu.Unlock()
	payGraces(graces)
}
