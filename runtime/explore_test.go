//go:build explore

package runtime_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
)

// Two tasks keep blocking and resuming, so that one is often on its way in or out of the
// lane's slot just as it is claimed.
func TestExploreClaimsFromALane(t *testing.T) {
	testutil.SetProcs(t, 1)
	for seed := uint64(0); seed < 200 && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			rt := newRuntime(t, runtime.WithSlots(2), runtime.WithLoans(0))
			defer time.Sleep(time.Second) // a tick may be waiting for its turn
			defer explore.Begin(seed)()
			var done atomic.Bool
			var started, ended sync.WaitGroup
			for range 2 {
				started.Add(1)
				ended.Go(func() {
					assert.NoError(t, rt.Run(bg, "blocks", func(w *worker) error {
						for started.Done(); !done.Load(); {
							w.Blocking("test", explore.Yield)
						}
						return nil
					}))
				})
			}
			started.Wait()
			for range 20 {
				tasks := rt.Tasks()
				assert.Len(t, tasks, 2, "seed %d", seed)
				for _, task := range tasks {
					task.State()
				}
			}
			done.Store(true)
			ended.Wait()
		})
	}
}
