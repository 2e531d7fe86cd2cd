package stats

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

// What is counted. The last three count occurrences, whose durations are zero.
var (
	TimeToSafepoint Histogram
	OperationTime   Histogram
	PauseTime       Histogram
	QueueWait       Histogram
	Attempts        Histogram
	Stalls          Histogram
	Retained        Histogram
)

const (
	// maxOperations bounds the series, should a program put ids in its operations' names.
	maxOperations = 100
	// idleTime is how long an operation must go unseen before another can take its place.
	idleTime  = 10 * time.Minute
	maxShards = 64
	// Other stands for the operations past that many.
	Other = "_OTHER"
)

// bounds are the buckets' inclusive upper edges: ten to a decade, from 100 ns to 800 s.
var bounds = func() (b []time.Duration) {
	for unit := time.Duration(1); unit <= time.Second; unit *= 10 {
		for _, step := range []time.Duration{100, 125, 160, 200, 250, 320, 400, 500, 630, 800} {
			b = append(b, step*unit)
		}
	}
	return b
}()

// A Key names one series of a histogram. Parts that do not apply are empty.
type Key struct{ Operation, Kind, Outcome, Reason string }

// A Histogram holds what has been observed and not yet taken, for each reader.
type Histogram struct {
	readers atomic.Pointer[[]*Reader] // nil while there are none
	change  sync.Mutex
}

// A Reader collects one histogram's observations until it is closed.
type Reader struct {
	histogram *Histogram
	shards    []shard // by processor, so that workers do not queue to be counted

	mu         sync.Mutex
	operations map[string]time.Time // those with series of their own, and when each was last seen
	refused    map[string]bool      // the latest of the others
}

type shard struct {
	mu     sync.Mutex
	series map[Key][]bucket
	_      [percpu.CacheLine]byte
}

type bucket struct {
	count int64
	sum   time.Duration
}

// Observe counts one duration. Without a reader it is one load.
func (h *Histogram) Observe(key Key, d clock.Ticks) {
	if h.readers.Load() != nil {
		h.observe(key, d)
	}
}

func (h *Histogram) observe(key Key, ticks clock.Ticks) {
	d := clock.Current().Duration(max(ticks, 0))
	i, _ := slices.BinarySearch(bounds, d)
	if readers := h.readers.Load(); readers != nil {
		for _, r := range *readers {
			r.add(key, i, d)
		}
	}
}

func (r *Reader) add(key Key, i int, d time.Duration) {
	sh := &r.shards[percpu.Hint(len(r.shards))]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	buckets := sh.series[key]
	if buckets == nil {
		if !r.admits(key.Operation) {
			key.Operation = Other
		}
		buckets = sh.series[key]
		if buckets == nil {
			buckets = make([]bucket, len(bounds)+1)
			sh.series[key] = buckets
		}
	}
	buckets[i].count++
	buckets[i].sum += d
}

// admits reports whether an operation may have series of its own. Once there are maxOperations, one
// that comes a second time takes the place of one that is idle. A name with an id in it never comes
// again, so such names neither keep others out for good nor make the provider's series grow.
func (r *Reader) admits(operation string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, admitted := r.operations[operation]; admitted {
		return true
	}
	if len(r.operations) == maxOperations && r.refused[operation] {
		r.forgetOneIdle()
	}
	if len(r.operations) < maxOperations {
		r.operations[operation] = time.Now()
		return true
	}
	if len(r.refused) == 10*maxOperations {
		clear(r.refused)
	}
	r.refused[operation] = true
	return false
}

// forgetOneIdle needs r.mu.
func (r *Reader) forgetOneIdle() {
	now := time.Now()
	for operation, seen := range r.operations {
		if now.Sub(seen) >= idleTime {
			delete(r.operations, operation)
			return
		}
	}
}

// NewReader starts collecting.
func (h *Histogram) NewReader() *Reader {
	r := &Reader{histogram: h, shards: make([]shard, min(runtime.GOMAXPROCS(0), maxShards)), operations: map[string]time.Time{}, refused: map[string]bool{}}
	for i := range r.shards {
		r.shards[i].series = map[Key][]bucket{}
	}
	h.edit(func(readers []*Reader) []*Reader { return append(readers, r) })
	return r
}

// Close stops collecting. What was collected can still be taken.
func (r *Reader) Close() {
	r.histogram.edit(func(readers []*Reader) []*Reader {
		return slices.DeleteFunc(readers, func(other *Reader) bool { return other == r })
	})
}

func (h *Histogram) edit(fn func([]*Reader) []*Reader) {
	h.change.Lock()
	defer h.change.Unlock()
	var readers []*Reader
	if old := h.readers.Load(); old != nil {
		readers = slices.Clone(*old)
	}
	readers = fn(readers)
	if len(readers) == 0 {
		h.readers.Store(nil)
	} else {
		h.readers.Store(&readers)
	}
}

// A Sample stands for Count observations of one bucket, whose mean was Seconds.
type Sample struct {
	Key
	Count   int64
	Seconds float64
}

// Take returns what has been observed since the last call.
func (r *Reader) Take() (samples []Sample) {
	for i := range r.shards {
		samples = r.shards[i].take(samples)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, s := range samples {
		if _, admitted := r.operations[s.Operation]; admitted {
			r.operations[s.Operation] = now
		}
	}
	return samples
}

func (sh *shard) take(samples []Sample) []Sample {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for key, buckets := range sh.series {
		before := len(samples)
		for _, b := range buckets {
			if b.count > 0 {
				samples = append(samples, Sample{key, b.count, b.sum.Seconds() / float64(b.count)})
			}
		}
		clear(buckets)
		if len(samples) == before { // or every shard would come to keep every series
			delete(sh.series, key)
		}
	}
	return samples
}
