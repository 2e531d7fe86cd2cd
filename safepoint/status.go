package safepoint

import (
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// This file is what metrics and the live page read. Nothing in it changes a worker or an operation.

var synchronizers stats.Set[Synchronizer]

func init() {
	stats.Reporters = append(stats.Reporters, func(status *stats.Status) {
		for s := range synchronizers.All() {
			s.reportWorkers(status)
			s.reportOperations(status)
			s.recent.report(status)
		}
	})
}

// reportWorkers counts the workers, and lists those that are inside first, in case not all fit.
func (s *Synchronizer) reportWorkers(status *stats.Status) {
	var counts [StateTerminated + 1]int64
	var outside []stats.Worker
	s.eachWorker(func(w *Worker) {
		word := w.word.Load()
		counts[stateOf(word)]++
		list := &status.Workers
		if !isInside(word) {
			list = &outside
		}
		if len(*list) < status.Limit && isAlive(word) {
			*list = append(*list, stats.Worker{ID: w.id(), Name: w.Name(), State: stateOf(word).String()})
		}
	})
	status.Workers = append(status.Workers, outside[:min(len(outside), status.Limit-len(status.Workers))]...)
	for state, n := range counts[:StateTerminated] {
		status.States[State(state).String()] += n
	}
}

func (s *Synchronizer) reportOperations(status *stats.Status) {
	s.eachOperation(func(set *waitSet, phase string) {
		if set.op.kind == catalog.KindQuiesce {
			status.Graces++
		}
		if len(status.Operations) < status.Limit {
			status.Operations = append(status.Operations, stats.Operation{
				Kind: set.op.kind, Name: set.op.name, Phase: phase, Elapsed: time.Since(set.op.requested), WaitingFor: set.waitingFor(),
			})
		}
	})
}

// eachOperation calls fn with the wait set of each operation in progress, and what that is doing.
func (s *Synchronizer) eachOperation(fn func(set *waitSet, phase string)) {
	if st := s.serving.Load(); st != nil {
		a := st.currentAttempt()
		switch remaining := a.remaining.Load(); {
		case s.gate.Load() != a:
			fn(&a.waitSet, "backing off, with nobody held")
		case remaining&^abandoned == 0:
			fn(&a.waitSet, "running, with the world stopped")
		default:
			fn(&a.waitSet, "holding workers until the rest arrive")
		}
	}
	for _, set := range s.inProgress.all() {
		if set.op.kind == catalog.KindQuiesce {
			fn(set, "waiting for workers to leave")
		} else {
			fn(set, "visiting workers")
		}
	}
}

// waitingFor names the workers that the set's operation has waited for longest, and still does.
func (set *waitSet) waitingFor() []string {
	names := []string{}
	for _, d := range longest(set.delays(delay.delaysOperation), maxStragglerEvents) {
		names = append(names, d.straggler().String())
	}
	return names
}

// recentStops is a ring of a synchronizer's latest stops.
type recentStops struct {
	mu    sync.Mutex
	stops [8]stats.Stop
	count int
}

func (r *recentStops) add(st *stop, failed bool) {
	scale, first := clock.Current(), st.history.first
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stops[r.count%len(r.stops)] = stats.Stop{
		Start: first.began, Operation: st.name, Straggler: st.history.culprit(), Failed: failed,
		TimeToSafepoint: scale.Duration(st.start - first.beganTicks), AtSafepoint: scale.Duration(st.released - st.start),
	}
	r.count++
}

func (r *recentStops) report(status *stats.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Stops = append(status.Stops, r.stops[:min(r.count, len(r.stops))]...)
}
