package safepoint

import (
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// Wall-clock samples are taken by the lightest of handshakes. A running worker is asked,
// and answers for itself at its next safe point without being held; so the sample shows
// that safe point, and says how long it was waited for. A safe worker left its stack
// behind when it began to wait.

// waitersPerShard bounds the safe workers that one round of sampling looks at. They take
// turns, and each sample stands for as many as it was chosen from.
const waitersPerShard = 4

var wallSamples catalog.Type[catalog.WallFields]

func init() {
	wallSamples = catalog.Periodic(catalog.WallName, event.Wait, event.Setting{Period: 10 * time.Millisecond, Stack: true, OptIn: true}, openWallSampler)
}

type wallSampler struct {
	emit catalog.Emit[catalog.WallFields]
	last clock.Ticks
}

// A question is a sampler's, to a running worker. It is guarded by the shard's lock.
type question struct {
	sampler *wallSampler
	emit    catalog.Emit[catalog.WallFields]
	asked   clock.Ticks
	time    time.Duration // that the answer stands for, which grows while it is awaited
}

func openWallSampler() catalog.Source[catalog.WallFields] {
	ws := &wallSampler{last: clock.Now()}
	return func(emit catalog.Emit[catalog.WallFields], last bool) {
		now := clock.Now()
		elapsed := clock.Current().Duration(now - ws.last)
		if ws.emit, ws.last = emit, now; last {
			return
		}
		for s := range synchronizers.All() {
			for i := range s.shards {
				ws.sample(&s.shards[i], now, elapsed)
			}
		}
	}
}

func (ws *wallSampler) sample(sh *shard, now clock.Ticks, elapsed time.Duration) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for w := range sh.active.All() {
		// A safe one goes to the list that is sampled in turns, and is not looked at again here.
		if w.flagIfRunning(wantCheck) {
			ws.ask(w, now, elapsed)
		}
	}
	waiters := sh.parked.Len()
	chosen := min(waiters, waitersPerShard)
	for range chosen {
		w := sh.parked.Front()
		sh.parked.PushBack(&w.link)
		ws.emit(now, now, w.waitStack.Load(), w.wallFields(w.State(), elapsed*time.Duration(waiters)/time.Duration(chosen)))
	}
}

func (ws *wallSampler) ask(w *Worker, now clock.Ticks, elapsed time.Duration) {
	for i := range w.questions {
		if q := &w.questions[i]; q.sampler == ws {
			q.time += elapsed
			return
		}
	}
	w.questions = append(w.questions, question{ws, ws.emit, now, elapsed})
}

func (w *Worker) wallFields(state State, d time.Duration) catalog.WallFields {
	return catalog.WallFields{Worker: w.name, WorkerID: uint64(w.tag.ID), State: state.String(), Time: d}
}

// answer gives samplers the stack of a worker at a safe point. The caller holds the shard's lock.
func (w *Worker) answer() {
	if len(w.questions) == 0 {
		return
	}
	here, now := stack.Here(), clock.Now()
	for _, q := range w.questions {
		q.emit(q.asked, now, here, w.wallFields(StateRunnable, q.time))
	}
	clear(w.questions)
	w.questions = w.questions[:0]
}

// noteWait leaves behind the stack of a worker that is about to be safe, if it may be sampled.
func (w *Worker) noteWait() {
	if wallSamples.Enabled() {
		w.waitStack.Store(stack.Here())
	} else if w.waitStack.Load() != nil {
		w.waitStack.Store(nil)
	}
}
