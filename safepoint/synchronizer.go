package safepoint

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/text"
)

// maxShards bounds the locks that a stop takes, whatever the number of processors.
const maxShards = 64

// A Synchronizer stops, visits or waits for its workers. Make one with [New]; the methods of
// a zero Synchronizer panic. It owns no goroutine between operations, so it needs no closing.
// Its methods are safe from any goroutine.
type Synchronizer struct {
	// Workers read these often, and operations write them rarely.
	config        config
	shards        []shard
	gate          atomic.Pointer[attempt] // the attempt that holds workers, or nil while the gate is open
	yieldRequests atomic.Int32            // how many operations have asked workers to yield the processor
	caches        [percpu.Max]*cache      // each is used only between percpu.Pin and Unpin of its index
	_             [percpu.CacheLine]byte

	stopToken chan struct{} // is full while a stop is served; Go wakes senders in order
	serving   atomic.Pointer[stop]
	lastPause atomic.Pointer[sched.Pause]

	// Guarded by the stop token.
	cooldown    *cooldown // of the last stop that was armed
	functionTag label.Tag // labels the goroutine of a stop's function

	visitToken chan struct{}         // is full while a handshake has claimed a worker
	visiting   atomic.Pointer[visit] // the visit that has the token
	visitor    *Worker               // callbacks run inside it; guarded by the visit token

	yielding   atomic.Int32                  // how many workers are yielding now
	holdSignal atomic.Pointer[chan struct{}] // see nextHold
	inProgress waitList
	recent     recentStops
	capturer   stackCapturer
	reports    reporter
}

// New returns a synchronizer with no workers.
func New(options ...Option) *Synchronizer {
	s := &Synchronizer{
		config:     newConfig(options),
		shards:     make([]shard, min(runtime.GOMAXPROCS(0), maxShards)),
		stopToken:  make(chan struct{}, 1),
		visitToken: make(chan struct{}, 1),
	}
	s.functionTag.ID = label.ID(lastWorkerID.Add(1))
	s.visitor = s.Register("handshake callback")
	synchronizers.Add(s)
	return s
}

func (s *Synchronizer) mustNotBeZero() {
	if s == nil || s.shards == nil {
		panic("safepoint: use of a zero Synchronizer: call safepoint.New to make one")
	}
}

// Register returns a long-lived worker, which starts outside. Close it when done.
func (s *Synchronizer) Register(name string) *Worker {
	s.mustNotBeZero()
	w := s.newWorker(name)
	w.tag.Rename(w.Name())
	w.shard = &s.shards[w.id()%uint64(len(s.shards))]
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.shard.place(w, fresh)
	return w
}

var lastWorkerID atomic.Uint64

func (s *Synchronizer) newWorker(name string) *Worker {
	w := &Worker{s: s}
	w.name.Store(text.Share(name))
	w.link.Item = w
	w.tag.ID = label.ID(lastWorkerID.Add(1))
	w.word.Store(fresh)
	return w
}

// Workers returns the workers that exist, those of Runs in progress too. Their
// Name and State stay valid after they end. It answers during a pause.
func (s *Synchronizer) Workers() []*Worker {
	s.mustNotBeZero()
	var workers []*Worker
	s.eachWorker(func(w *Worker) {
		if w.expose(0) {
			workers = append(workers, w)
		}
	})
	slices.SortFunc(workers, func(a, b *Worker) int { return cmp.Compare(a.id(), b.id()) })
	return workers
}

// The defaults. A first patience of 2 ms is two periods of Go's timers, the shortest
// time that those can keep. Five doublings cover a thread that the kernel descheduled.
const (
	defaultPatience      = 2 * time.Millisecond
	defaultPatienceLimit = 64 * time.Millisecond
	defaultTimeout       = 10 * time.Second
)

type config struct {
	patience, patienceLimit time.Duration
	timeout                 time.Duration
	onStall                 func(*StallError)
}

// An Option configures a [Synchronizer]. One that is given a value it cannot use
// panics with a message that names it.
type Option func(*config)

func newConfig(options []Option) config {
	c := config{defaultPatience, defaultPatienceLimit, defaultTimeout, logStall}
	for _, option := range options {
		option(&c)
	}
	return c
}

// WithPatience sets how long a stop's first attempt holds punctual workers while
// it waits for late ones, and the limit that later attempts double up to.
// The defaults are 2 ms and 64 ms.
func WithPatience(first, limit time.Duration) Option {
	if first <= 0 || limit < first {
		panic(fmt.Sprintf("safepoint: WithPatience(%v, %v): the first must be positive, and the limit no less", first, limit))
	}
	// A year is as good as for ever, and leaves room for arithmetic.
	const year = 365 * 24 * time.Hour
	return func(c *config) { c.patience, c.patienceLimit = min(first, year), min(limit, year) }
}

// WithTimeout sets how long an operation waits for workers when its context has no
// deadline, and how long a stop's function runs before it is reported. The default is 10 s.
func WithTimeout(d time.Duration) Option {
	if d <= 0 {
		panic(fmt.Sprintf("safepoint: WithTimeout(%v): the timeout must be positive", d))
	}
	return func(c *config) { c.timeout = d }
}

// OnStall replaces the default report, a warning through [log/slog], of an
// operation that missed its deadline or a stop's function that overran it.
//
// fn is called for one report at a time, on a goroutine that nothing waits for.
// If it falls 64 reports behind, further ones are left out.
func OnStall(fn func(*StallError)) Option {
	if fn == nil {
		panic("safepoint: OnStall(nil): pass a function that does nothing to silence reports")
	}
	return func(c *config) { c.onStall = fn }
}
