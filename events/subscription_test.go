package events_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

func TestEachSubscriberGetsItsOwn(t *testing.T) {
	all, long, words := testutil.Listen(t, "test.*"), testutil.Listen(t, "test.number:threshold=1h"), testutil.Listen(t, "test.*, *.number:off")
	numbered.Begin().End(bg, number{})
	worded.Begin().End(bg, texts{})
	assert.Len(t, all.Events(), 2)
	assert.Empty(t, long.Events())
	assert.Len(t, words.Events(), 1)
	assert.Len(t, words.Events("test.texts"), 1)
}

func TestDefaultsYieldToSettings(t *testing.T) {
	plain, overriding := testutil.Listen(t, "test.defaults"), testutil.Listen(t, "test.defaults:threshold=0:stack=off")
	typ := events.Define[number]("test.defaults", events.WithThreshold(time.Hour), events.WithStack())
	typ.Begin().End(bg, number{})
	typ.Emit(bg, number{})
	require.Len(t, plain.Events(), 1)
	assert.NotEmpty(t, plain.Events()[0].Stack())
	require.Len(t, overriding.Events(), 2)
	assert.Empty(t, overriding.Events()[0].Stack())
}

func TestOrderAndAccountsUnderLoad(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		const emitters, each = 16, 10_000
		var last [emitters]int64
		var calls atomic.Int32
		sub := events.Subscribe(testutil.Settings(t, "test.number"), func(e events.Event) {
			assert.Equal(t, int32(1), calls.Add(1))
			defer calls.Add(-1)
			from, n := testutil.Field[int64](t, e, "from"), testutil.Field[int64](t, e, "n")
			if n != last[from]+1 {
				t.Errorf("emitter %d: event %d came after %d", from, n, last[from])
			}
			last[from] = n
		})
		var wg sync.WaitGroup
		for from := range int64(emitters) {
			wg.Go(func() {
				for n := range int64(each) {
					numbered.Begin().End(bg, number{from, n + 1})
					if n%64 == 0 {
						runtime.Gosched() // to another lane
					}
				}
			})
		}
		wg.Go(func() { // others come and go meanwhile
			for range 20 {
				assert.NoError(t, events.Subscribe(testutil.Settings(t, "test.*"), func(events.Event) {}).Close(bg))
				assert.NoError(t, sub.Flush(bg))
			}
		})
		wg.Wait()
		require.NoError(t, sub.Flush(bg))
		assert.Equal(t, events.Stats{Delivered: emitters * each}, sub.Stats())
		require.NoError(t, sub.Close(bg))
	})
}

func TestAHungSubscriberLosesOnlyItsOwnAndNoSafepoints(t *testing.T) {
	const flood = 10_000 // of 8 KiB each
	unblock := make(chan struct{})
	var stopEvents int
	hung := events.Subscribe(testutil.Settings(t, "test.texts, safepoint.begin, vm.operation"), func(e events.Event) {
		<-unblock
		if e.Name() == "safepoint.begin" {
			stopEvents++
		}
	})
	healthy := events.Subscribe(testutil.Settings(t, "test.texts"), func(events.Event) {})
	long := strings.Repeat("x", 4096)
	for i := range flood {
		worded.Emit(bg, texts{long, long})
		if i%500 == 0 {
			require.NoError(t, healthy.Flush(bg))
		}
	}
	s := safepoint.New()
	for range flood * 10 {
		require.NoError(t, s.Quiesce(bg, "swap"))
	}
	require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error { return nil }))
	require.ErrorIs(t, hung.Flush(testutil.Within(t, time.Millisecond)), context.DeadlineExceeded)
	close(unblock)
	require.NoError(t, hung.Close(bg))
	require.NoError(t, healthy.Close(bg))

	assert.Equal(t, events.Stats{Delivered: flood}, healthy.Stats())
	stats := hung.Stats()
	assert.Equal(t, uint64(11*flood+2), stats.Delivered+stats.Dropped)
	assert.Greater(t, stats.Dropped, uint64(flood/2), "memory is bounded")
	assert.Equal(t, 1, stopEvents)
}

func TestCloseKeepsItsDeadlineAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock := make(chan struct{})
		sub := events.Subscribe(testutil.Settings(t, "test.number"), func(events.Event) { <-unblock })
		for range 10 {
			numbered.Emit(bg, number{})
		}
		err := sub.Close(testutil.Within(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "9 events dropped")
		close(unblock)
		require.NoError(t, sub.Close(bg))
		assert.Equal(t, events.Stats{Delivered: 1, Dropped: 9}, sub.Stats())
	})
}

func TestFlushEndsThoughEveryEventPanicsAndMakesAnother(t *testing.T) {
	sub := events.Subscribe(testutil.Settings(t, "test.number"), func(events.Event) {
		numbered.Emit(bg, number{})
		panic("again")
	})
	numbered.Emit(bg, number{})
	require.NoError(t, sub.Flush(testutil.Within(t, time.Minute)))
	require.NoError(t, sub.Close(bg))
}

func TestACancelledContextLosesNothingAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sub := events.Subscribe(testutil.Settings(t, "test.number"), func(events.Event) { time.Sleep(time.Millisecond) })
		numbered.Emit(bg, number{})
		require.NoError(t, sub.Close(testutil.Cancelled()))
		assert.Equal(t, events.Stats{Delivered: 1}, sub.Stats())
	})
}

func TestAnIdleGoroutinesEventArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := testutil.Listen(t, "test.number")
		synctest.Wait()
		numbered.Emit(bg, number{})
		time.Sleep(time.Second)
		assert.Equal(t, uint64(1), log.Stats().Delivered)
	})
}

func TestASubscriberThatPanicsOrExitsGoesOn(t *testing.T) {
	logged := testutil.CaptureLog(t)
	var got []int64
	sub := events.Subscribe(testutil.Settings(t, "test.number"), func(e events.Event) {
		got = append(got, testutil.Field[int64](t, e, "n"))
		switch len(got) {
		case 1, 2:
			panic("subscriber bug")
		case 3:
			runtime.Goexit()
		}
	})
	for n := range int64(5) {
		numbered.Emit(bg, number{N: n})
	}
	require.NoError(t, sub.Flush(bg))
	require.NoError(t, sub.Close(bg))
	assert.Equal(t, []int64{0, 1, 2, 3, 4}, got)
	assert.Equal(t, 1, strings.Count(logged.String(), "subscriber bug"))
}

func TestASubscriberMayCloseItself(t *testing.T) {
	subs := make(chan *events.Subscription, 1)
	sub := events.Subscribe(testutil.Settings(t, "test.number"), func(events.Event) {
		self := <-subs
		assert.ErrorContains(t, self.Flush(bg), "own function")
		assert.NoError(t, self.Close(bg))
	})
	numbered.Emit(bg, number{})
	numbered.Emit(bg, number{})
	subs <- sub
	require.NoError(t, sub.Close(bg))
	assert.Equal(t, events.Stats{Delivered: 1, Dropped: 1}, sub.Stats())
}
