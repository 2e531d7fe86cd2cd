//go:build explore

package runtime_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata-go/fermata/internal/sched/explore"
)

func TestExploreTheScheduler(t *testing.T) {
	for seed := uint64(0); seed < 100 && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Second) // a tick may be waiting for its turn
			defer explore.Begin(seed)()
			runStress(t, seed, 20, func() { use(shortSlice) })
		})
	}
}
