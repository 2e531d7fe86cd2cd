package capture

import (
	"maps"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/text"
)

// A request is slow from slowFactor times the median of its name, and never under slowFloor. Until
// a name has had minSamples, it is slow from startThreshold.
//
// After learningSamples a threshold at most doubles in each riseTime, so that the requests of an
// incident stay slow for its first minutes. It also rises at that rate while over one request in
// tailShare is slow, so that a name with two usual lengths, such as a long poll's, is not slow for ever.
// It falls again only as far as the lengths that are remembered allow.
const (
	slowFactor     = 4
	slowFloor      = 20 * time.Millisecond
	startThreshold = 250 * time.Millisecond

	minSamples, learningSamples = 8, 32
	riseTime                    = time.Minute
	tailShare                   = 20

	// halfLife is how long it takes a request's length to count half as much toward the median.
	halfLife = 5 * time.Minute

	// maxNames bounds the names that have thresholds of their own. The rest share one. While there are
	// that many, a name goes if it has been idle for idleTime, or has come only once in onceTime.
	maxNames = 1000
	idleTime = 10 * time.Minute
	onceTime = 10 * time.Second
)

// A requestKey is what a request's name is made of, without the allocation of making it.
type requestKey struct{ name, route string }

// recorded returns the name as a recording holds it.
func (k requestKey) recorded() string {
	return catalog.RequestName(catalog.RecordedName(k.name), k.route)
}

// usualTimes learns how long the requests of each name take.
type usualTimes struct {
	fixed  time.Duration // the threshold of every name, unless it is 0
	now    atomic.Int64  // a Duration since the start, as of the last tick
	byName atomic.Pointer[map[requestKey]*usualTime]
	adding sync.Mutex // taken to replace byName, which is never changed in place
	others usualTime
	merged atomic.Uint64 // requests that were compared with others
}

// A usualTime is what is known of one name.
type usualTime struct {
	median, threshold atomic.Int64 // Durations; 0 until they are known

	mu         sync.Mutex
	counts     [4 * 48]float64 // by bucketOf
	samples    int
	seen       time.Duration
	base, tail time.Duration // the threshold is the greater

	// Since the threshold was last allowed to rise.
	since            time.Duration
	period, slowOnes int
}

// bucketOf gives each doubling four buckets.
func bucketOf(d time.Duration) int {
	n := uint64(min(max(d, 4), 1<<47))
	shift := bits.Len64(n) - 3
	return 4*shift + int(n>>shift&3)
}

func middleOf(bucket int) time.Duration { return time.Duration(9+2*(bucket%4)) << (bucket / 4) / 2 }

func (u *usualTimes) find(key requestKey) *usualTime {
	if byName := u.byName.Load(); byName != nil {
		return (*byName)[key]
	}
	return nil
}

// lookUp returns a name's median, and the length from which its requests are slow.
func (u *usualTimes) lookUp(t *usualTime) (median, threshold time.Duration) {
	threshold = startThreshold
	if t != nil && t.threshold.Load() != 0 {
		median, threshold = time.Duration(t.median.Load()), time.Duration(t.threshold.Load())
	}
	if u.fixed != 0 {
		threshold = u.fixed
	}
	return median, threshold
}

// observe learns from a request, and returns what was known before it.
func (u *usualTimes) observe(key requestKey, length time.Duration) (median, threshold time.Duration) {
	t := u.find(key)
	if t == nil {
		t = u.add(key)
	}
	median, threshold = u.lookUp(t)
	if t.mu.TryLock() { // a name that is busy enough to be locked can spare a sample
		t.learn(length, time.Duration(u.now.Load()))
		t.mu.Unlock()
	}
	return median, threshold
}

func (u *usualTimes) names() map[requestKey]*usualTime {
	if byName := u.byName.Load(); byName != nil {
		return *byName
	}
	return nil
}

func (u *usualTimes) add(key requestKey) *usualTime {
	if len(u.names()) < maxNames {
		u.adding.Lock()
		defer u.adding.Unlock()
		if t := u.find(key); t != nil {
			return t
		}
		if old := u.names(); len(old) < maxNames {
			t := &usualTime{seen: time.Duration(u.now.Load())}
			byName := map[requestKey]*usualTime{{text.Copy(key.name), text.Copy(key.route)}: t}
			maps.Copy(byName, old)
			u.byName.Store(&byName)
			return t
		}
	}
	u.merged.Add(1)
	return &u.others
}

// advance notes the time, and makes room for new names if there is none.
func (u *usualTimes) advance(now time.Duration) {
	u.now.Store(int64(now))
	if len(u.names()) < maxNames {
		return
	}
	u.adding.Lock()
	defer u.adding.Unlock()
	byName := maps.Clone(u.names())
	maps.DeleteFunc(byName, func(_ requestKey, t *usualTime) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return now-t.seen >= idleTime || t.samples <= 1 && now-t.seen >= onceTime
	})
	u.byName.Store(&byName)
}

// learn needs t.mu.
func (t *usualTime) learn(length time.Duration, now time.Duration) {
	t.counts[bucketOf(length)]++
	t.samples++
	t.period++
	if length >= max(t.base, t.tail) {
		t.slowOnes++
	}
	due := t.samples <= learningSamples || t.samples%256 == 0 || now != t.seen
	t.seen = now
	if !due || t.samples < minSamples {
		return
	}
	median := middleOf(t.bucketAt(0.5))
	wanted := max(slowFloor, slowFactor*median)
	if t.samples <= learningSamples {
		t.base, t.since, t.period, t.slowOnes = wanted, now, 0, 0
	} else if elapsed := now - t.since; elapsed >= riseTime/6 && t.period >= tailShare {
		t.adapt(wanted, elapsed)
		t.since, t.period, t.slowOnes = now, 0, 0
	}
	t.base = min(t.base, wanted)
	t.median.Store(int64(min(median, t.base/slowFactor)))
	t.threshold.Store(int64(max(t.base, t.tail)))
}

// adapt lets the threshold move, and older lengths count for less. It needs t.mu.
func (t *usualTime) adapt(wanted, elapsed time.Duration) {
	factor := math.Exp2(min(elapsed, riseTime).Seconds() / riseTime.Seconds())
	scaled := func(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
	if t.slowOnes*tailShare > t.period {
		t.tail = scaled(max(t.base, t.tail), factor)
	} else {
		needed := middleOf(t.bucketAt(1-1.0/tailShare) + 1)
		t.tail = max(scaled(t.tail, 1/factor), min(t.tail, needed))
	}
	t.base = min(wanted, scaled(t.base, factor))
	kept := float64(math.Exp2(-min(elapsed, halfLife).Seconds() / halfLife.Seconds()))
	for i := range t.counts {
		t.counts[i] *= kept
	}
}

// bucketAt returns the bucket that so great a share of the lengths are in or below. It needs t.mu.
func (t *usualTime) bucketAt(share float64) int {
	var total, below float64
	for _, n := range t.counts {
		total += n
	}
	for bucket, n := range t.counts {
		below += n
		if below >= total*share {
			return bucket
		}
	}
	return 0
}
