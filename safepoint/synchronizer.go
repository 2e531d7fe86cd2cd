package safepoint

import (
	"cmp"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/text"
)

// maxShards bounds the locks that a stop takes, whatever the number of processors.
const maxShards = 64

// A Synchronizer stops, visits or waits for its workers. It owns no goroutine
// between operations, so it needs no closing. Its methods are safe from any goroutine.
type Synchronizer struct {
	// Workers read these often, and operations write them rarely.
	config
	shards   []shard
	gate     atomic.Pointer[attempt] // the attempt that holds workers, or nil
	yielding atomic.Int32            // how many operations wait for workers that may need a processor
	caches   [percpu.Max]*cache      // each is used by the holder of its index
	_        [percpu.CacheLine]byte

	queue     chan struct{} // holds a token while a stop is served; Go wakes senders in order
	lastPause atomic.Pointer[sched.Pause]
	serving   atomic.Pointer[stop]

	// Guarded by queue's token.
	previous    *aftermath // of the last stop that was armed
	functionTag label.Tag  // worn by a stop's function

	visitToken chan struct{}        // holds a token while a handshake has claimed a worker
	visiting   atomic.Pointer[debt] // the claim that the token is held for
	visitor    *Worker              // guarded by visitToken's token

	yielders  atomic.Int32                  // workers that are yielding now
	interrupt atomic.Pointer[chan struct{}] // closed when an operation next holds anyone
	waits     waitList
	recent    recentStops
	camera    camera
	reports   reporter
}

// New returns a synchronizer with no workers.
func New(options ...Option) *Synchronizer {
	s := &Synchronizer{
		config:     newConfig(options),
		shards:     make([]shard, min(runtime.GOMAXPROCS(0), maxShards)),
		queue:      make(chan struct{}, 1),
		visitToken: make(chan struct{}, 1),
	}
	s.functionTag.ID = label.ID(lastWorkerID.Add(1))
	s.visitor = s.Register("handshake callback")
	synchronizers.Add(s)
	return s
}

// Register returns a long-lived worker, which starts outside. Close it when done.
func (s *Synchronizer) Register(name string) *Worker {
	w := s.newWorker(name, false)
	w.tag.Rename(w.name)
	w.shard = &s.shards[w.tag.ID%label.ID(len(s.shards))]
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.shard.file(w, fresh)
	return w
}

var lastWorkerID atomic.Uint64

func (s *Synchronizer) newWorker(name string, transient bool) *Worker {
	w := &Worker{s: s, name: text.Copy(name), transient: transient}
	w.link.Item = w
	w.tag.ID = label.ID(lastWorkerID.Add(1))
	w.word.Store(fresh)
	return w
}

// Workers returns the workers that exist, those of Runs in progress too. Their
// Name and State stay valid after they end. It answers during a pause.
func (s *Synchronizer) Workers() []*Worker {
	var workers []*Worker
	s.eachWorker(func(w *Worker) {
		if w.flagIf(isAlive, w.exposed()) {
			workers = append(workers, w)
		}
	})
	slices.SortFunc(workers, func(a, b *Worker) int { return cmp.Compare(a.tag.ID, b.tag.ID) })
	return workers
}

// interruption returns a channel that is closed when an operation next holds a worker.
func (s *Synchronizer) interruption() <-chan struct{} {
	for {
		if c := s.interrupt.Load(); c != nil {
			return *c
		}
		s.interrupt.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (s *Synchronizer) interruptWaiters() {
	if s.interrupt.Load() != nil {
		if c := s.interrupt.Swap(nil); c != nil {
			close(*c)
		}
	}
}
