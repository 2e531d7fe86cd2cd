package safepoint

import (
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// Wall-clock samples hold no worker. The sampler asks a running worker for a sample, and the worker
// emits it at its next safe point. So the sample shows that safe point, and stands for the time until
// then. A safe worker saved its stack when it began to wait, and the sampler emits that.

// waitersPerShard bounds the safe workers that are sampled in each period. They take
// turns, and each sample also stands for the workers that were passed over.
const waitersPerShard = 4

var wallSamples catalog.Type[catalog.WallFields]

func init() {
	wallSamples = catalog.Periodic(catalog.WallName, event.Wait, event.Setting{Period: 10 * time.Millisecond, Stack: true, OptIn: true}, openWallSampler)
}

type wallSampler struct {
	emit catalog.Emit[catalog.WallFields]
	last clock.Ticks
}

// A sampleRequest asks a running worker for a sample. It is guarded by the shard's lock.
type sampleRequest struct {
	sampler *wallSampler
	emit    catalog.Emit[catalog.WallFields]
	asked   clock.Ticks
	time    time.Duration // that the sample stands for, which grows until it is emitted
}

func openWallSampler() catalog.Source[catalog.WallFields] {
	ws := &wallSampler{last: clock.Now()}
	return func(emit catalog.Emit[catalog.WallFields], last bool) {
		now := clock.Now()
		elapsed := clock.Current().Duration(now - ws.last)
		ws.emit, ws.last = emit, now
		if last {
			return
		}
		for s := range synchronizers.All() {
			for sh := range s.lockEachShard {
				ws.sample(sh, now, elapsed)
			}
		}
	}
}

// sample needs the shard's lock.
func (ws *wallSampler) sample(sh *shard, now clock.Ticks, elapsed time.Duration) {
	for w := range sh.active.All() {
		// A safe worker moves to the parked list, which is sampled in turns below.
		if w.flagOrRevoke(wantCheck) {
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

// ask requests a sample of a running worker, or adds to a request that is pending. It needs the shard's lock.
func (ws *wallSampler) ask(w *Worker, now clock.Ticks, elapsed time.Duration) {
	for i := range w.sampleRequests {
		if request := &w.sampleRequests[i]; request.sampler == ws {
			request.time += elapsed
			return
		}
	}
	w.sampleRequests = append(w.sampleRequests, sampleRequest{ws, ws.emit, now, elapsed})
}

func (w *Worker) wallFields(state State, d time.Duration) catalog.WallFields {
	return catalog.WallFields{Worker: w.Name(), WorkerID: w.id(), State: state.String(), Time: d}
}

// emitSamples answers the samplers' requests with the calling goroutine's stack. It needs the shard's lock.
func (w *Worker) emitSamples() {
	if len(w.sampleRequests) == 0 {
		return
	}
	here, now := stack.Here(), clock.Now()
	for _, request := range w.sampleRequests {
		request.emit(request.asked, now, here, w.wallFields(StateRunnable, request.time))
	}
	clear(w.sampleRequests)
	w.sampleRequests = w.sampleRequests[:0]
}

// saveWaitStack saves the stack of a worker that is about to be safe, if it may be sampled.
func (w *Worker) saveWaitStack() {
	if wallSamples.Enabled() {
		w.waitStack.Store(stack.Here())
	} else if w.waitStack.Load() != nil {
		w.waitStack.Store(nil)
	}
}
