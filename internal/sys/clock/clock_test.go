package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestScaleFollowsTheSystemClock(t *testing.T) {
	start := time.Now()
	s := &Scale{anchor: sample{0, start}, unixNano: start.UnixNano(), nsPerTick: 0.5}
	assert.Same(t, s, s.adjusted(sample{2e9, start.Add(time.Second + 100)}), "noise changes nothing")

	// The true rate is 100 ppm higher, and each minute's reading is checked for ten hours.
	const rate = 0.50005
	for minute := 1; minute <= 600; minute++ {
		elapsed := time.Duration(minute) * time.Minute
		now := sample{Ticks(float64(elapsed) / rate), start.Add(elapsed)}
		s = s.adjusted(now)
		assert.InDelta(t, 0, s.UnixNano(now.ticks)-now.time.UnixNano(), float64(tolerance))
	}
	assert.InEpsilon(t, rate, s.nsPerTick, 1e-8)
}

func TestABadFirstRateIsGivenUp(t *testing.T) {
	start := time.Now()
	s := &Scale{anchor: sample{0, start}, unixNano: start.UnixNano(), nsPerTick: 0.6}
	s = s.adjusted(sample{2e9, start.Add(time.Second)}).adjusted(sample{4e9, start.Add(2 * time.Second)})
	assert.InEpsilon(t, 0.5, s.nsPerTick, 1e-8)
}

func TestAStepMovesTimesAndNotDurations(t *testing.T) {
	start := time.Now()
	for name, now := range map[string]sample{
		"wall clock set forward": {2e9, start.Add(time.Hour).Round(0)},
		"wall clock set back":    {2e9, start.Add(-time.Hour).Round(0)},
		"counter reset":          {-5e12, start.Add(time.Second)},
	} {
		s := (&Scale{anchor: sample{0, start}, unixNano: start.UnixNano(), nsPerTick: 0.5}).adjusted(now)
		assert.Equal(t, now.time.UnixNano(), s.UnixNano(now.ticks), name)
		assert.Equal(t, time.Second, s.Duration(2e9), name)
	}
}

func TestNowAgreesWithTime(t *testing.T) {
	time.Sleep(10 * time.Millisecond)
	s := Sync()
	before, ticks, after := time.Now(), Now(), time.Now()
	const slack = 50 * time.Microsecond
	assert.WithinRange(t, time.Unix(0, s.UnixNano(ticks)), before.Add(-slack), after.Add(slack))
}
