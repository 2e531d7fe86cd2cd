package event

import (
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// Goroutines with an index each stand in for the processors of a large machine.
func TestAFloodOnManyProcessorsLeavesEachClassItsShare(t *testing.T) {
	s := NewRing(MinRing)
	for class := Wait; class < Classes; class++ {
		for range shares[class] + 1 {
			s.extend(0, class)
		}
	}
	var wg sync.WaitGroup
	for cpu := range 64 {
		wg.Go(func() {
			for i := range 300 {
				s.extend(cpu, General)
				if i%100 == 0 {
					defer s.Snapshot().Close()
				}
			}
		})
	}
	wg.Wait()
	for class := range Classes {
		assert.Len(t, s.ring.sealed[class], shares[class])
		assert.Equal(t, class == General, s.ring.evicted[class].Load() != 0)
	}
}

func TestAThrottleSurvivesExtremes(t *testing.T) {
	assert.True(t, newThrottle(Rate{math.MaxInt64, time.Second}).admit(clock.Now()))
	once := newThrottle(Rate{1, time.Minute})
	assert.True(t, once.admit(clock.Now()+clock.Current().Ticks(time.Hour)))
	assert.True(t, once.admit(clock.Now()), "after the counter is reset")
	assert.False(t, once.admit(clock.Now()))
}
