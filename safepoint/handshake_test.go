package safepoint_test

import (
	"context"
	"fmt"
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

func TestHandshakesLoseNothing(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		s := quiet()
		const workers, each = 4, 20_000
		counts := map[*worker]*int{}
		var wg sync.WaitGroup
		for range workers {
			counts[s.Register("w")] = new(int)
		}
		for w, count := range counts {
			wg.Go(func() {
				for i := range each {
					_ = w.Enter(bg)
					*count++
					w.Poll()
					if i%16 == 0 {
						w.Blocking("x", runtime.Gosched)
					}
					w.Leave()
				}
			})
		}
		total := 0 // callbacks run one at a time, so this needs no lock
		flush := func() {
			visited := map[*worker]int{}
			assert.NoError(t, s.HandshakeAll(bg, "flush", func(w *worker) {
				visited[w]++
				total, *counts[w] = total+*counts[w], 0
			}))
			assert.Len(t, visited, workers)
			for _, n := range visited {
				assert.Equal(t, 1, n)
			}
		}
		c := newCrew(t, s)
		c.repeat(flush)
		c.repeat(flush)
		c.repeat(func() { _ = s.StopTheWorld(bg, "read", func(context.Context) error { total += 0; return nil }) })
		wg.Wait()
		c.stop()
		flush()
		assert.Equal(t, workers*each, total)
	})
}

func TestAHandshakeHoldsOnlyItsTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		a, b := c.punctual("a"), c.punctual("b")
		require.NoError(t, s.HandshakeAll(bg, "slow", func(w *worker) {
			time.Sleep(time.Second)
			assert.Equal(t, safepoint.StateWaiting, w.State())
		}))
		c.stop()
		assert.Equal(t, time.Second, time.Duration(a.held.Load()))
		assert.Equal(t, time.Second, time.Duration(b.held.Load()))
	})
}

func TestAStuckTargetFailsOnlyItsHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, log := newCrew(t, s), testutil.Listen(t, "vm.operation")
		idle, unstick := s.Register("idle"), make(chan struct{})
		c.run("stuck", func(w *worker) { waitUndeclared(unstick); w.Poll() })
		c.wg.Go(func() {
			time.Sleep(time.Second)
			assert.NoError(t, s.Handshake(testutil.Within(t, time.Millisecond), "other", idle, func(*worker) {}))
		})
		var visited []string
		stall := stallOf(t, s.HandshakeAll(bg, "flush", func(w *worker) { visited = append(visited, w.Name()) }))
		close(unstick)
		c.stop()
		assert.Equal(t, []string{"idle"}, visited)
		require.Equal(t, []string{"stuck"}, names(stall))
		assert.Contains(t, stall.Stragglers[0].Where, "waitUndeclared")

		failed := log.Events()[1]
		assert.Equal(t, "handshake_all", testutil.Field[string](t, failed, "kind"))
		assert.Equal(t, stall.Error(), testutil.Field[string](t, failed, "error"))
		assert.Zero(t, testutil.Field[uint64](t, failed, "safepoint_id"))
	})
}

func TestTargetsAreThoseAtTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.run("ends", func(*worker) { time.Sleep(time.Second) })
		closing := s.Register("closes")
		var visited []string
		require.NoError(t, s.HandshakeAll(bg, "flush", func(w *worker) {
			visited = append(visited, w.Name())
			s.Register("newcomer")
			closing.Close()
		}))
		assert.ElementsMatch(t, []string{"ends", "closes"}, visited)
		assert.ErrorIs(t, s.Handshake(bg, "flush", closing, func(*worker) { t.Error("called") }), safepoint.ErrTerminated)
	})
}

func TestACallbacksPanicIsTheRequesters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.punctual("a")
		c.punctual("b")
		assert.Equal(t, "bug", testutil.PanicText(func() { _ = s.HandshakeAll(bg, "op", func(*worker) { panic("bug") }) }))
		require.NoError(t, s.HandshakeAll(bg, "op", func(*worker) {}))
		require.NoError(t, s.StopTheWorld(bg, "op", nothing))
	})
}

func TestTheTimeoutDoesNotApplyToCallbacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		for i := range 5 {
			s.Register(fmt.Sprint(i))
		}
		require.NoError(t, s.HandshakeAll(bg, "slow", func(*worker) { time.Sleep(time.Minute) }))
	})
}

func TestAStreamOfHandshakesDoesNotStarveTheTarget(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		var steps atomic.Int64
		w := c.loop("w", func(w *worker) { steps.Add(1); w.Poll(); runtime.Gosched() })
		const handshakes = 2000
		for range handshakes {
			require.NoError(t, s.Handshake(bg, "op", w, func(*worker) {}))
		}
		assert.GreaterOrEqual(t, steps.Load(), int64(handshakes/20))
	})
}

func TestOtherHandshakesDoNotStarveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, idle := newCrew(t, s), s.Register("idle")
		target := c.loop("target", func(w *worker) { time.Sleep(317 * time.Microsecond); w.Poll() })
		for range 2 {
			c.repeat(func() { _ = s.Handshake(bg, "greedy", idle, func(*worker) { time.Sleep(time.Millisecond) }) })
		}
		time.Sleep(10 * time.Millisecond)
		require.NoError(t, s.Handshake(testutil.Within(t, 20*time.Millisecond), "modest", target, func(*worker) {}))
	})
}

func TestAHungCallbackIsNamedAndFreezesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		punctual := c.punctual("punctual")
		target, idle := s.Workers()[0], s.Register("idle")
		c.wg.Go(func() { _ = s.Handshake(bg, "hung", idle, func(*worker) { waitUndeclared(c.quit) }) })
		synctest.Wait()
		stall := stallOf(t, s.Handshake(testutil.Within(t, time.Second), "next", target, func(*worker) {}))
		assert.Equal(t, "hung", stall.Behind)
		assert.Empty(t, stall.Stragglers)
		assert.Equal(t, 64*time.Millisecond, time.Duration(punctual.held.Load()))
		assert.Contains(t, stallOf(t, s.StopTheWorld(testutil.Within(t, time.Second), "stop", nothing)).Error(), `"handshake callback" (blocked in safepoint_test.waitUndeclared`)
	})
}
