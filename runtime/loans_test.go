package runtime_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/internal/wake"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

func TestWhenASlotIsLent(t *testing.T) {
	for name, c := range map[string]struct {
		running, runnable int
		queueMoves        bool
		tick              int // at which the loan is made, or 0 for never
	}{
		"an undeclared wait":                   {0, 0, false, 2},
		"computing, with a processor free":     {2, 0, true, 26},
		"computing, and the queue stopped":     {2, 3, false, 26},
		"computing, and the queue moves":       {2, 3, true, 0},
		"Go does not say, and the queue moves": {-1, -1, true, 26},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
				start(t, rt, "silent", stick)
				time.Sleep(time.Millisecond / 2)
				lentAt := 0
				for tick := 0; tick < 200 && lentAt == 0; tick++ {
					if rt.Stats().Loans > 0 {
						lentAt = tick
					}
					if c.queueMoves {
						require.NoError(t, rt.Run(bg, "moves", nothing))
					}
					time.Sleep(time.Millisecond)
				}
				assert.Equal(t, c.tick, lentAt)
			}, runtime.WithSlots(2), runtime.WithDemand(c.running, c.runnable))
		})
	}
}

func TestLoansComeSlowlyWhenGoDoesNotReportDemand(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		for range 4 {
			start(t, rt, "silent", stick)
		}
		time.Sleep(40 * time.Millisecond)
		assert.Equal(t, 1, rt.Stats().Loans)
		settle()
		assert.Equal(t, 4, rt.Stats().Loans)
	}, runtime.WithSlots(4), runtime.WithDemand(-1, -1))
}

func TestAPollRepaysALoan(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		poll := make(chan struct{})
		start(t, rt, "stuck", func(w *worker) error {
			<-poll
			w.Poll()
			return stick(w)
		})
		settle()
		require.Equal(t, 1, rt.Stats().Loans)
		assert.True(t, rt.Asleep(), "there is nothing more to watch")
		close(poll)
		synctest.Wait()
		assert.Equal(t, runtime.TaskQueued, start(t, rt, "one too many", nothing).State())
		assert.Zero(t, rt.Stats().Loans)
	}, runtime.WithSlots(1), runtime.WithSlice(time.Hour))
}

func TestNothingIsLentForATaskThatPollsOrForAChild(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		start(t, rt, "polls slowly", func(w *worker) error {
			ctx := w.Context()
			go func() { _ = rt.Run(ctx, "silent child", stick) }()
			for ; ctx.Err() == nil; w.Poll() {
				time.Sleep(300 * time.Microsecond)
			}
			return nil
		})
		for range 100 {
			time.Sleep(time.Millisecond)
			require.Zero(t, rt.Stats().Loans)
		}
	}, runtime.WithSlice(time.Hour), runtime.WithDemand(0, 0))
}

func TestNothingIsLentDuringAStopsAttempt(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		late := start(t, rt, "late", stick)
		synctest.Wait()
		time.AfterFunc(500*time.Millisecond, func() {
			assert.Zero(t, rt.Stats().Loans)
			late.Cancel(nil)
		})
		assert.NoError(t, stop(rt))
	}, runtime.WithSafepoint(safepoint.WithPatience(time.Second, time.Second)), runtime.WithDemand(0, 0))
}

// The owner is not the latest to be sliced out, and the task that is would poll for ever.
func TestTheRescueTriesEveryTask(t *testing.T) {
	for name, options := range map[string][]runtime.Option{
		"the group is at its limit": {runtime.WithDefaultGroup(runtime.WithSlotLimit(1))},
		"the loans have run out":    {runtime.WithLoans(1)},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
				if name == "the loans have run out" {
					start(t, rt.NewGroup("careless"), "has the loan", stick)
					settle()
				}
				mutex := make(chan struct{}, 1) // a bubble's time stands still during a wait for a sync.Mutex
				var waits atomic.Bool
				start(t, rt, "owner", func(w *worker) error {
					mutex <- struct{}{}
					for !waits.Load() {
						endSlice(w)
					}
					<-mutex
					return nil
				})
				waiters := make(chan *runtime.Task, 1)
				start(t, rt, "bystander", func(w *worker) error {
					waiters <- start(t, rt, "waiter", func(w *worker) error {
						waits.Store(true)
						select {
						case mutex <- struct{}{}:
						case <-w.Context().Done():
						}
						return nil
					})
					for w.Context().Err() == nil {
						endSlice(w)
					}
					return nil
				})
				waiter := <-waiters
				assert.NoError(t, waiter.Wait(testutil.Within(t, 100*time.Millisecond)))
			}, append(options, runtime.WithSlots(1), runtime.WithDemand(0, 0))...)
		})
	}
}

func TestTheRescueLeavesASuspendedTaskAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		var rounds atomic.Int64
		suspended := start(t, rt, "suspended", func(w *worker) error {
			named(t, rt, "suspended").Suspend()
			w.Poll()
			rounds.Add(1)
			return nil
		})
		start(t, rt, "stuck", stick)
		settle()
		assert.Equal(t, runtime.TaskSuspended, suspended.State())
		assert.Zero(t, rounds.Load())
	}, runtime.WithSlots(1))
}

// Otherwise each waiter for a plain mutex would be sliced out as soon as it owned that, and stall the next.
func TestATaskThatIsBackFromAnUndeclaredWaitHasAFreshSlice(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		mutex, over := make(chan struct{}), make(chan struct{})
		var queuedAtPoll time.Duration
		waiter := start(t, rt, "waiter", func(w *worker) error {
			<-mutex
			self := named(t, rt, "waiter")
			before := self.Times().Queued
			w.Poll()
			queuedAtPoll = self.Times().Queued - before
			close(over)
			return nil
		})
		for range 2 {
			start(t, rt, "busy", func(w *worker) error {
				for !wake.Closed(over) {
					endSlice(w)
				}
				return nil
			})
		}
		use(50 * time.Millisecond)
		close(mutex)
		require.NoError(t, waiter.Wait(bg))
		assert.Zero(t, queuedAtPoll)
	}, runtime.WithSlots(1), runtime.WithDemand(0, 0))
}
