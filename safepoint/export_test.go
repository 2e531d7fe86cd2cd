package safepoint

import (
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// AskForSample asks the running workers of w's shard for a wall-clock sample, and calls answered for each.
func (w *Worker) AskForSample(answered func()) {
	ws := &wallSampler{emit: func(_, _ clock.Ticks, _ *stack.Stack, _ catalog.WallFields) { answered() }}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	ws.sample(w.shard, clock.Now(), time.Millisecond)
}

// Word returns the worker's phase and flags.
func (w *Worker) Word() uint32 { return w.word.Load() }

// LastPause returns what the scheduler is told of the latest attempt.
func (s *Synchronizer) LastPause() *sched.Pause { return s.lastPause.Load() }
