package percpu

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnIndexHasOneUserAtATime(t *testing.T) {
	const goroutines, rounds = 16, 20_000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 2, 8} {
		runtime.GOMAXPROCS(procs)
		var counts [Max]int // a shared index would lose additions
		var wg sync.WaitGroup
		for range goroutines {
			wg.Go(func() {
				for range rounds {
					i := Pin()
					counts[i]++
					Unpin(i)
				}
			})
		}
		wg.Wait()
		total := 0
		for _, n := range counts {
			total += n
		}
		assert.Equal(t, goroutines*rounds, total)
	}
}
