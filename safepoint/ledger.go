package safepoint

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// maxStragglerEvents keeps a stop with thousands of late workers to a readable tree.
const maxStragglerEvents = 16

// A ledger is what a stop remembers of its attempts, for its events and its error.
// It belongs to the requester.
type ledger struct {
	first   *attempt
	worst   []*debt // the longest late, longest first
	recent  []*debt // the late workers of the last attempt that had any
	elusive bool    // they arrived as soon as the others were released, too soon to be seen
	sighted []*debt // the latest such that were seen all the same
}

// noteLate records the late workers of an attempt that is over.
func (l *ledger) noteLate(a *attempt) {
	if l.first == nil {
		l.first = a
	}
	late := a.filter((*debt).late)
	if len(late) == 0 {
		return
	}
	l.recent = late
	l.elusive = a.number > 1 && !slices.ContainsFunc(late, func(d *debt) bool { return d.owing() || d.end() > 2*a.patience })
	if !l.elusive {
		l.sighted = nil
	} else if slices.ContainsFunc(late, (*debt).seen) {
		l.sighted = late
	}
	l.worst = append(l.worst, late...)
	now := time.Now()
	length := func(d *debt) time.Duration { return min(d.end(), now.Sub(d.round.began)) - d.start() }
	slices.SortStableFunc(l.worst, func(a, b *debt) int { return cmp.Compare(length(b), length(a)) })
	l.worst = slices.Clone(l.worst[:min(len(l.worst), maxStragglerEvents)])
}

// stragglersAtDeadline names those that the stop was given up for. If the deadline
// fell between attempts, or cut short one like those before, they are an earlier one's.
func (l *ledger) stragglersAtDeadline(a *attempt) []Straggler {
	sighted := l.sighted
	l.noteLate(a)
	late := a.filter(func(d *debt) bool { return d.owing() && d.late() })
	if len(late) == 0 {
		late = l.recent
	}
	if len(late) == 0 {
		late = a.owing()
	}
	if len(sighted) > 0 && !slices.ContainsFunc(late, (*debt).seen) && a.now() <= 2*failedShare*a.patience {
		late = sighted
	}
	return describe(late)
}

// blameFor names the workers that delayed a stop whose attempt a succeeded.
func (l *ledger) blameFor(a *attempt) string {
	if d := a.last.Load(); d != nil && d.late() {
		return d.name
	}
	if len(l.worst) > 0 {
		return l.worst[0].name
	}
	return ""
}

func (st *stop) emitSync(a *attempt, end clock.Ticks, late int) {
	stats.Attempts.Observe(stats.Key{Operation: st.name}, 0)
	catalog.Sync.Emit(context.Background(), a.armed, end, catalog.SyncFields{
		SafepointID: st.id, Operation: st.name, Attempt: a.number, Running: a.running, Late: late,
	})
}

// emitBegin emits safepoint.begin, and those of its parts that are still due.
func (st *stop) emitBegin(a *attempt, cause error) {
	outcome := outcomeOf(cause)
	if cause == nil {
		st.noteLate(a)
		st.emitSync(a, st.start, 0)
	}
	stats.TimeToSafepoint.Observe(stats.Key{Operation: st.name, Outcome: outcome}, st.start-st.first.armed)
	if catalog.Straggler.Enabled() {
		for _, d := range st.worst {
			st.emitStraggler(d)
		}
	}
	var last string
	if d := a.last.Load(); d != nil {
		last = d.name
	} else if cause == nil && len(st.worst) > 0 {
		last = slices.MaxFunc(st.recent, func(a, b *debt) int { return cmp.Compare(a.end(), b.end()) }).name
	}
	catalog.Begin.Emit(context.Background(), st.first.armed, st.start, catalog.BeginFields{
		SafepointID: st.id, Operation: st.name, Workers: st.first.workers, Running: st.first.running,
		Attempts: a.number, Stragglers: len(st.worst), LastToArrive: last, Outcome: outcome,
	})
}

func (st *stop) emitStraggler(d *debt) {
	s := d.straggler()
	fields := catalog.StragglerFields{
		SafepointID: st.id, Operation: st.name, Worker: d.name, WorkerID: uint64(d.worker.tag.ID),
		Cause: string(s.Cause), Where: s.Where, Stack: s.frames,
	}
	if !d.owing() {
		fields.Poll = d.poll.Culprit()
	}
	at := func(offset time.Duration) clock.Ticks {
		return min(d.round.attempt.armed+clock.Current().Ticks(offset), st.start)
	}
	catalog.Straggler.Emit(context.Background(), at(d.start()), at(d.end()), fields)
}
