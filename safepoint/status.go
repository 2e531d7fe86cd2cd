package safepoint

import (
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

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

// reportWorkers lists those that are inside first, in case not all fit.
func (s *Synchronizer) reportWorkers(status *stats.Status) {
	var counts [StateTerminated + 1]int64
	var outside []stats.Worker
	s.eachWorker(func(w *Worker) {
		word := w.word.Load()
		counts[w.State()]++
		list := &status.Workers
		if !isInside(word) {
			list = &outside
		}
		if len(*list) < status.Limit && isAlive(word) {
			if name, ok := w.readName(); ok {
				*list = append(*list, stats.Worker{ID: uint64(w.tag.ID), Name: name, State: w.State().String()})
			}
		}
	})
	status.Workers = append(status.Workers, outside[:min(len(outside), status.Limit-len(status.Workers))]...)
	for state, n := range counts[:StateTerminated] {
		status.States[State(state).String()] += n
	}
}

func (s *Synchronizer) reportOperations(status *stats.Status) {
	add := func(op *operation, phase string, r *round) {
		if len(status.Operations) >= status.Limit {
			return
		}
		late := r.filter((*debt).blameworthy)
		waitingFor := []string{}
		for _, straggler := range describe(late[:min(len(late), maxStragglerEvents)]) {
			waitingFor = append(waitingFor, straggler.String())
		}
		status.Operations = append(status.Operations, stats.Operation{
			Kind: op.kind, Name: op.name, Phase: phase, Elapsed: time.Since(op.requested), WaitingFor: waitingFor,
		})
	}
	if st := s.serving.Load(); st != nil {
		a, phase := st.attempt(), "holding workers until the rest arrive"
		if pending := a.pending.Load(); s.gate.Load() != a {
			phase = "backing off, with nobody held"
		} else if pending&^abandoned == 0 {
			phase = "running, with the world stopped"
		}
		add(&st.operation, phase, &a.round)
	}
	for _, r := range s.waits.all() {
		if r.grace != nil {
			status.Graces++
			add(&r.grace.operation, "waiting for workers to leave", r)
		} else {
			add(&r.handshake.operation, "visiting workers", r)
		}
	}
}

// recentStops is a ring of a synchronizer's latest.
type recentStops struct {
	mu    sync.Mutex
	stops [8]stats.Stop
	count int
}

func (r *recentStops) add(st *stop, straggler string, failed bool) {
	scale := clock.Current()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stops[r.count%len(r.stops)] = stats.Stop{
		Start: st.first.began, Operation: st.name, Straggler: straggler, Failed: failed,
		TimeToSafepoint: scale.Duration(st.start - st.first.armed), AtSafepoint: scale.Duration(st.released - st.start),
	}
	r.count++
}

func (r *recentStops) report(status *stats.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Stops = append(status.Stops, r.stops[:min(r.count, len(r.stops))]...)
}
