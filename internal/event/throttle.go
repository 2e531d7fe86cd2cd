package event

import (
	"math"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A throttle admits events at a rate, and one period's worth at once. It is all that
// emitters share between one block and the next, and they write to it only for an event that it admits.
type throttle struct {
	rate          Rate
	step, horizon clock.Ticks
	usedUntil     atomic.Int64 // the time up to which admitted events have used the rate
}

func newThrottle(rate Rate) *throttle {
	step := max(clock.Current().Ticks(rate.Per)/clock.Ticks(rate.Count), 1)
	t := &throttle{rate: rate, step: step, horizon: min(step*clock.Ticks(rate.Count), math.MaxInt64/4)}
	t.usedUntil.Store(math.MinInt64)
	return t
}

func (t *throttle) admit(now clock.Ticks) bool {
	for {
		usedUntil := t.usedUntil.Load()
		next := max(clock.Ticks(usedUntil), now) + t.step
		if next > now+t.horizon {
			if next <= now+2*t.horizon+t.step || next <= clock.Now()+2*t.horizon+t.step {
				return false
			}
			next = now + t.step // it was used before the counter was reset
		}
		if t.usedUntil.CompareAndSwap(usedUntil, int64(next)) {
			return true
		}
	}
}
