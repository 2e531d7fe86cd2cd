//go:build linux && (amd64 || arm64) && !purego

package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACounterThatIsNotInUseIsNotRead(t *testing.T) {
	defer func(was bool) { usesCounter = was }(usesCounter)
	usesCounter = false
	before, now, after := monotonic(), Now(), monotonic()
	assert.True(t, before <= now && now <= after)
}

func TestAFaultyCounterGivesWayToTheMonotonicClock(t *testing.T) {
	defer func(was bool) { usesCounter = was }(usesCounter)
	for name, ticksPerNanosecond := range map[string]float64{"sound": 2, "still": 0, "backwards": -2, "too fast": 1000} {
		usesCounter = true
		s := calibrate(func() sample {
			if !usesCounter {
				return takeSample()
			}
			now := time.Now()
			return sample{Ticks(ticksPerNanosecond * float64(now.Sub(epoch))), now}
		})
		if name == "sound" {
			assert.Equal(t, "cycle counter", Source())
			assert.Equal(t, time.Second, s.Duration(2e9))
			continue
		}
		assert.Equal(t, "monotonic", Source(), name)
		assert.Equal(t, time.Second, s.Duration(1e9), name)
		assert.WithinDuration(t, time.Now(), time.Unix(0, s.UnixNano(Now())), time.Minute, name)
	}
}
