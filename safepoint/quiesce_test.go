package safepoint_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

func TestOverlappingReadersNeverSeeAFreedTable(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		type table struct{ freed bool }
		s := quiet()
		c := newCrew(t, s)
		var current atomic.Pointer[table]
		current.Store(new(table))
		read := func(w *worker) error {
			seen := current.Load()
			w.Poll()
			w.Blocking("x", runtime.Gosched)
			assert.False(t, seen.freed)
			return nil
		}
		for range 4 {
			c.repeat(func() { _ = s.Run(bg, "reader", read) })
		}
		c.loop("resident", func(w *worker) { _ = read(w); w.Quiescent() })
		var freed sync.WaitGroup
		for range 500 {
			old := current.Swap(new(table))
			require.NoError(t, s.Quiesce(bg, "swap"))
			old.freed = true

			older := current.Swap(new(table))
			freed.Add(1)
			s.AfterQuiesce("free", func() { older.freed = true; freed.Done() })
		}
		freed.Wait()
	})
}

func TestAPollDoesNotEndAGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []*safepoint.StallError
		s := safepoint.New(safepoint.OnStall(func(e *safepoint.StallError) { reports = append(reports, e) }))
		c, log := newCrew(t, s), testutil.Listen(t, "vm.operation")
		c.loop("reader", func(w *worker) { time.Sleep(time.Millisecond); w.Poll() })
		s.Register("outside")
		var freed atomic.Int64
		s.AfterQuiesce("unmap", func() { freed.Add(1) })
		require.NoError(t, s.StopTheWorld(bg, "between", nothing))

		stall := stallOf(t, s.Quiesce(testutil.Within(t, 20*time.Second), "swap"))
		require.ErrorIs(t, stall, context.DeadlineExceeded)
		assert.Equal(t, []string{"reader"}, names(stall))
		assert.Contains(t, stall.Stragglers[0].Stack, "TestAPollDoesNotEndAGracePeriod")
		assert.Zero(t, freed.Load())
		pending := s.PendingQuiesce()
		require.Len(t, pending, 1)
		assert.Equal(t, safepoint.Pending{Name: "unmap", Waited: pending[0].Waited, Workers: []string{"reader"}}, pending[0])
		assert.GreaterOrEqual(t, pending[0].Waited, 20*time.Second)

		c.stop()
		synctest.Wait()
		assert.Equal(t, int64(1), freed.Load())
		assert.Empty(t, s.PendingQuiesce())
		require.Len(t, reports, 2)
		assert.Equal(t, "unmap", reports[0].Operation)
		assert.Len(t, log.Events(), 3)
	})
}

func TestQuiesceHoldsNobodyAndNeverQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.run("old", func(w *worker) { _ = w.Sleep(bg, time.Second) })
		c.wg.Go(func() {
			time.Sleep(time.Millisecond)
			c.run("newcomer", func(*worker) { waitUndeclared(c.quit) })
			_ = s.StopTheWorld(testutil.Within(t, 5*time.Second), "stalled", nothing)
		})
		start := time.Now()
		require.NoError(t, s.Quiesce(bg, "swap"))
		assert.Equal(t, time.Second, time.Since(start))
		time.Sleep(time.Minute)
	})
}

func TestAfterQuiesceFromInside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		var calls atomic.Int64
		require.NoError(t, s.Run(bg, "writer", func(*worker) error {
			s.AfterQuiesce("free", func() { calls.Add(1) })
			synctest.Wait()
			assert.Zero(t, calls.Load())
			return nil
		}))
		s.AfterQuiesce("nobody inside", func() { calls.Add(1) })
		synctest.Wait()
		assert.Equal(t, int64(2), calls.Load())
	})
}

func TestManyOverdueFunctionsAreOneReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []*safepoint.StallError
		s := safepoint.New(safepoint.OnStall(func(e *safepoint.StallError) { reports = append(reports, e) }))
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		newCrew(t, s).run("sleeper", func(w *worker) { _ = w.Sleep(ctx, time.Hour) })
		for range 1000 {
			s.AfterQuiesce("free", func() {})
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		require.Len(t, reports, 1)
		assert.Equal(t, safepoint.CauseWaiting, reports[0].Stragglers[0].Cause)
	})
}
