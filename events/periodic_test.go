package events_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

var (
	samples  atomic.Int64
	onSample atomic.Pointer[func()]
)

func init() {
	events.Periodic("pool.depth", time.Second, func() number {
		if fn := onSample.Load(); fn != nil {
			(*fn)()
		}
		return number{N: samples.Add(1)}
	})
}

func TestEachSubscriberHasItsOwnPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		samples.Store(0)
		time.Sleep(time.Minute)
		assert.Zero(t, samples.Load(), "off")
		usual, often := testutil.Listen(t, "pool.depth"), testutil.Listen(t, "pool.*:period=300 ms")
		time.Sleep(3050 * time.Millisecond)
		assert.Len(t, usual.Events(), 3)
		assert.Len(t, often.Events(), 10)

		usual.SetSettings(events.Settings{})
		often.SetSettings(testutil.Settings(t, "pool.*:period=1m"))
		time.Sleep(150 * time.Second)
		assert.Equal(t, int64(15), samples.Load())
	})
}

func TestAPeriodicFunctionThatPanicsOrHangsHarmsNobody(t *testing.T) {
	logged := testutil.CaptureLog(t)
	defer onSample.Store(nil)
	synctest.Test(t, func(t *testing.T) {
		onSample.Store(new(func() { panic("sampler bug") }))
		log := testutil.Listen(t, "pool.depth, go.runtime:period=1s")
		time.Sleep(3500 * time.Millisecond)
		hang := make(chan struct{})
		defer close(hang)
		onSample.Store(new(func() { <-hang }))
		time.Sleep(3 * time.Second)
		assert.Len(t, log.Events("go.runtime"), 6)
		require.NoError(t, log.Close(bg))
	})
	assert.Equal(t, 1, strings.Count(logged.String(), "sampler bug"))
}

func TestThrottleAdmitsARateAndDropsNothing(t *testing.T) {
	throttled, all := testutil.Listen(t, "test.number:throttle=10/h"), testutil.Listen(t, "test.number")
	for i := range 100 {
		numbered.Begin().End(bg, number{})
		if i == 50 {
			testutil.Listen(t, "test.texts") // another's coming is no new allowance
		}
	}
	assert.Len(t, throttled.Events(), 10)
	assert.Len(t, all.Events(), 100)
	assert.Zero(t, throttled.Stats().Dropped)

	throttled.SetSettings(testutil.Settings(t, "test.number:throttle=1/10ms"))
	testutil.Until(t, "it refills", func() bool { numbered.Emit(bg, number{}); return len(throttled.Events()) > 13 })
}

func TestLossesAreAnEvent(t *testing.T) {
	unblock := make(chan struct{})
	var reported uint64
	sub := events.Subscribe(testutil.Settings(t, "test.texts, events.lost"), func(e events.Event) {
		<-unblock
		if e.Name() == "events.lost" {
			reported += testutil.Field[uint64](t, e, "count")
		}
	})
	for long := strings.Repeat("x", 4096); sub.Stats().Dropped < 100; {
		worded.Emit(bg, texts{long, long})
	}
	close(unblock)
	require.NoError(t, sub.Close(bg))
	assert.Equal(t, sub.Stats().Dropped, reported)
}

var rationed = events.Define[number]("test.rationed", events.WithThrottle(3, time.Hour))

func TestATypesOwnThrottleCanBeLifted(t *testing.T) {
	usual, lifted := testutil.Listen(t, "test.rationed"), testutil.Listen(t, "test.rationed:throttle=off")
	for range 10 {
		rationed.Emit(bg, number{})
	}
	assert.Len(t, usual.Events(), 3)
	assert.Len(t, lifted.Events(), 10)
	assert.Contains(t, testutil.PanicText(func() { events.WithThrottle(0, time.Second) }), "a rate must be positive")
}
