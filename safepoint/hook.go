package safepoint

// What package runtime needs of this one, and users do not.

import (
	"context"

	"github.com/fermata-go/fermata/internal/sched"
)

func init() {
	sched.Safepoint = sched.API[Synchronizer, Worker]{
		Run:       (*Synchronizer).run,
		Nested:    (*Synchronizer).nested,
		ID:        func(w *Worker) uint64 { return uint64(w.tag.ID) },
		LastPause: func(s *Synchronizer) *sched.Pause { return s.lastPause.Load() },
		Pausing:   func(s *Synchronizer) bool { return s.gate.Load() != nil },
		Stopping:  func(s *Synchronizer) bool { return s.serving.Load() != nil },
		RequestDue: func(w *Worker) {
			w.shard.mu.Lock()
			defer w.shard.mu.Unlock()
			w.flagIf(func(word uint32) bool { return word&phaseMask == running }, wantCheck)
		},
	}
}

// A taskContext ends with a task's context, which is made only if it has to be.
type taskContext struct {
	context.Context
	task sched.Task
}

func (c taskContext) Done() <-chan struct{} { return c.task.Context().Done() }
func (c taskContext) Err() error            { return c.task.Context().Err() }
