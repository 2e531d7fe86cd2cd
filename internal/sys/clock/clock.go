// Package clock is the time source of the hot paths: the processor's cycle
// counter where the kernel keeps its own time with it, and Go's monotonic clock
// elsewhere. A reading is cheap and has no unit; a [Scale] gives it one later.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Ticks is a reading of the clock, or the difference of two.
type Ticks int64

const (
	// minBaseline is the shortest interval that a rate is measured over. A
	// sample is good to about 50 ns, so the first rate is good to 1 in 2,000.
	minBaseline = 100 * time.Microsecond

	// tolerance is how far a scale may drift from the system's clock before it
	// is replaced. It is well above a sample's error, so that noise does not
	// reorder events that were converted at different times.
	tolerance = 500 * time.Nanosecond

	// maxSlew bounds a plausible change of rate. NTP steers by at most 0.05%;
	// more than this is a suspend or a migration, which says nothing of the rate.
	maxSlew = 0.01

	// A cycle counter runs at between 1 MHz (the slowest on arm64) and a few GHz. These
	// bounds on the length of a tick, in nanoseconds, are ten times wider.
	minTick, maxTick = 0.01, 10_000
)

// A Scale converts ticks to time. It is immutable.
type Scale struct {
	anchor    sample
	unixNano  int64   // the wall clock at anchor
	outlier   float64 // the last rate measured, if it was too far from nsPerTick to be used
	nsPerTick float64 // exactly 1 without the counter
}

// A sample is one instant on both clocks.
type sample struct {
	ticks Ticks
	time  time.Time
}

var (
	epoch   = time.Now()
	current atomic.Pointer[Scale]
)

// The first rate is measured at start-up, the one moment that is sure to be
// outside every testing/synctest bubble.
func init() { current.Store(calibrate(takeSample)) }

// calibrate returns the first scale. If the cycle counter stands still, runs backwards or has
// an impossible rate, it switches [Now] to Go's monotonic clock for good.
func calibrate(take func() sample) *Scale {
	nsPerTick := 1.0
	if usesCounter {
		from := take()
		for time.Since(from.time) < minBaseline {
			continue
		}
		measured := rate(from, take())
		usesCounter = minTick <= measured && measured <= maxTick
		if usesCounter {
			nsPerTick = measured
		}
	}
	now := take()
	return &Scale{anchor: now, unixNano: now.time.UnixNano(), nsPerTick: nsPerTick}
}

func monotonic() Ticks { return Ticks(time.Since(epoch)) }

// takeSample keeps the quickest of a few tries, since any one may be interrupted.
func takeSample() sample {
	var best sample
	width := Ticks(math.MaxInt64)
	for range 5 {
		before := Now()
		t := time.Now()
		if w := Now() - before; w < width {
			best, width = sample{before + w/2, t}, w
		}
	}
	return best
}

// Current returns the latest scale, which is good for durations at any time.
func Current() *Scale { return current.Load() }

// Sync returns a scale that agrees with the system's clock now.
func Sync() *Scale {
	s, now := current.Load(), takeSample()
	if IsFake(now.time) { // it must not reach the scale that the whole process shares
		return s
	}
	if next := s.adjusted(now); next != s {
		current.CompareAndSwap(s, next)
	}
	return current.Load()
}

// IsFake reports whether a result of time.Now is from a testing/synctest bubble. Only those have no monotonic reading.
func IsFake(now time.Time) bool { return now == now.Round(0) } //nolint:staticcheck // Equal ignores that reading

func rate(from, to sample) float64 {
	return float64(to.time.Sub(from.time)) / float64(to.ticks-from.ticks)
}

// adjusted returns s if it still predicts now, else a scale anchored at now.
func (s *Scale) adjusted(now sample) *Scale {
	wall := now.time.UnixNano()
	if time.Duration(s.UnixNano(now.ticks)-wall).Abs() <= tolerance {
		return s
	}
	next := &Scale{anchor: now, unixNano: wall, nsPerTick: s.nsPerTick}
	if s.nsPerTick != 1 && now.time.Sub(s.anchor.time) >= minBaseline {
		// A rate far from the last is used only when it is measured twice in a row.
		if r := rate(s.anchor, now); math.Abs(r/s.nsPerTick-1) < maxSlew || r > 0 && math.Abs(s.outlier/r-1) < maxSlew {
			next.nsPerTick = r
		} else {
			next.outlier = r
		}
	}
	return next
}

// Duration converts a difference of readings.
func (s *Scale) Duration(d Ticks) time.Duration {
	return time.Duration(float64(d) * s.nsPerTick)
}

// Ticks converts a duration, saturating at decades.
func (s *Scale) Ticks(d time.Duration) Ticks {
	return Ticks(min(float64(d)/s.nsPerTick, math.MaxInt64/4))
}

// UnixNano converts a reading to wall-clock time.
func (s *Scale) UnixNano(t Ticks) int64 {
	return s.unixNano + int64(s.Duration(t-s.anchor.ticks))
}

// Anchor returns the reading from which the scale was in use.
func (s *Scale) Anchor() Ticks { return s.anchor.ticks }

// Source names what the clock reads.
func Source() string {
	if usesCounter {
		return "cycle counter"
	}
	return "monotonic"
}
