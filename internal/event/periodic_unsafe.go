package event

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/internal/wake"
)

// MinPeriod is the finest that Go's timers keep.
const MinPeriod = time.Millisecond

// A Source gives one sink the events of a periodic kind, so each sink has its own period
// and its own baseline for differences. It is called on one goroutine, once a period. One
// of the library's is also called on demand, and with last set when it is stopped.
type Source func(to *Emitter, last bool)

// An Emitter writes one kind's records to one sink.
type Emitter struct {
	kind   *Kind
	stop   chan struct{}
	routes atomic.Pointer[routes]
}

// Emit records the value at p, whatever the threshold.
func (e *Emitter) Emit(start, end clock.Ticks, where *stack.Stack, p unsafe.Pointer) {
	e.kind.emit(context.Background(), e.routes.Load(), e.kind.Class, start, end, math.MaxInt64, where, p)
}

// Stopped reports whether the sink no longer wants the kind.
func (e *Emitter) Stopped() bool { return wake.Closed(e.stop) }

// A sampler is the goroutine of one Source.
type sampler struct {
	Emitter
	period   atomic.Int64
	retime   chan struct{}
	demands  chan chan struct{}
	done     chan struct{}
	panicked bool
}

// sample starts, changes or stops the sink's sampler for k. The caller holds registry.
func (s *Sink) sample(k *Kind, setting Setting, routes []route) {
	sm := s.samplers[k]
	if k.source == nil || !setting.On {
		if sm != nil {
			close(sm.stop)
			delete(s.samplers, k)
			s.stopping = append(slices.DeleteFunc(s.stopping, func(sm *sampler) bool { return wake.Closed(sm.done) }), sm)
		}
		return
	}
	if sm == nil {
		sm = &sampler{retime: make(chan struct{}, 1), demands: make(chan chan struct{}), done: make(chan struct{})}
		sm.kind, sm.stop = k, make(chan struct{})
		if s.samplers == nil {
			s.samplers = map[*Kind]*sampler{}
		}
		s.samplers[k] = sm
		defer func() { go sm.run() }()
	}
	sm.routes.Store(k.newRoutes(routes))
	if old := sm.period.Swap(int64(setting.Period)); old != 0 && old != int64(setting.Period) {
		wake.Signal(sm.retime)
	}
}

func (sm *sampler) builtin() bool { return sm.kind.Class != General }

func (sm *sampler) run() {
	defer close(sm.done)
	source := sm.kind.source()
	if source == nil {
		return
	}
	timer := time.NewTimer(sm.wait())
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(sm.wait())
			sm.call(source, false)
		case <-sm.retime:
			timer.Reset(sm.wait())
		case sampled := <-sm.demands:
			sm.call(source, false)
			close(sampled)
		case <-sm.stop:
			if sm.builtin() {
				sm.call(source, true)
			}
			return
		}
	}
}

// wait returns the time to the next sample. A profiler's is jittered, or it could fall
// into step with the program and always see the same part of it.
func (sm *sampler) wait() time.Duration {
	period := time.Duration(sm.period.Load())
	if sm.kind.defaults.OptIn {
		return period - period/4 + rand.N(period/2)
	}
	return period
}

func (sm *sampler) call(source Source, last bool) {
	defer func() {
		if cause := recover(); cause != nil && !sm.panicked {
			sm.panicked = true
			slog.Error("fermata: a periodic event's function panicked; sampling goes on", "event", sm.kind.Name, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	source(&sm.Emitter, last)
}

// SampleNow brings the library's periodic events up to the present.
func (s *Sink) SampleNow() {
	registry.Lock()
	samplers := slices.Collect(maps.Values(s.samplers))
	registry.Unlock()
	for _, sm := range samplers {
		if sampled := make(chan struct{}); sm.builtin() {
			select {
			case sm.demands <- sampled:
				<-sampled
			case <-sm.done:
			}
		}
	}
}

// AwaitSources waits for the last samples of the library's sources that have been stopped.
func (s *Sink) AwaitSources() {
	registry.Lock()
	stopping := slices.Clone(s.stopping)
	registry.Unlock()
	for _, sm := range stopping {
		if sm.builtin() {
			<-sm.done
		}
	}
}
