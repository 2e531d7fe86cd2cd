package safepoint_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/safepoint"
)

func TestALeaveAnswersEachOperation(t *testing.T) {
	for name, operation := range map[string]func(*safepoint.Synchronizer, *worker) error{
		"stop":      func(s *safepoint.Synchronizer, _ *worker) error { return s.StopTheWorld(bg, "op", nothing) },
		"handshake": func(s *safepoint.Synchronizer, w *worker) error { return s.Handshake(bg, "op", w, func(*worker) {}) },
		"quiesce":   func(s *safepoint.Synchronizer, _ *worker) error { return s.Quiesce(bg, "op") },
		"after quiesce": func(s *safepoint.Synchronizer, _ *worker) error {
			done := make(chan struct{})
			s.AfterQuiesce("op", func() { close(done) })
			<-done
			return nil
		},
	} {
		for _, entersAgain := range []bool{false, true} {
			for _, after := range []time.Duration{time.Microsecond, 200 * time.Microsecond} {
				t.Run(fmt.Sprint(name, " ", entersAgain, " ", after), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						s := quiet()
						w := s.Register("w")
						defer w.Close()
						require.NoError(t, w.Enter(bg))
						start, result := time.Now(), make(chan error, 1)
						go func() { result <- operation(s, w) }()
						time.Sleep(after)
						w.Leave()
						if entersAgain {
							require.NoError(t, w.Enter(bg))
							for len(result) == 0 && time.Since(start) < time.Minute {
								time.Sleep(after)
								w.Poll()
							}
							require.Len(t, result, 1, "the next stay was waited for")
						}
						require.NoError(t, <-result)
						assert.LessOrEqual(t, time.Since(start), 5*after+time.Millisecond)
					})
				})
			}
		}
	}
}

// waits are the operations that have a deadline. Each calls fn once it no longer waits for w.
var waits = map[string]func(ctx context.Context, s *safepoint.Synchronizer, w *worker, fn func()) error{
	"stop": func(ctx context.Context, s *safepoint.Synchronizer, _ *worker, fn func()) error {
		return s.StopTheWorld(ctx, "op", func(context.Context) error { fn(); return nil })
	},
	"handshake": func(ctx context.Context, s *safepoint.Synchronizer, w *worker, fn func()) error {
		return s.Handshake(ctx, "op", w, func(*worker) { fn() })
	},
	"quiesce": func(ctx context.Context, s *safepoint.Synchronizer, _ *worker, fn func()) error {
		err := s.Quiesce(ctx, "op")
		if err == nil {
			fn()
		}
		return err
	},
}

// leavingWorker returns a worker that is inside, and leaves after d.
func leavingWorker(t *testing.T, s *safepoint.Synchronizer, d time.Duration) *worker {
	w, inside := s.Register("w"), make(chan struct{})
	go func() {
		assert.NoError(t, w.Enter(bg))
		close(inside)
		time.Sleep(d)
		w.Leave()
	}()
	<-inside
	return w
}

func TestALeaveWithinThePatienceDoesNotFailTheAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		p := newCrew(t, s).punctual("punctual")
		leavingWorker(t, s, 1900*time.Microsecond)
		require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error { time.Sleep(beat); return nil }))
		time.Sleep(beat)
		assert.EqualValues(t, 1, p.holds.Load())
	})
}

func TestAWorkerThatHasLeftIsNotAStraggler(t *testing.T) {
	t.Run("quiesce", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := quiet()
			leavingWorker(t, s, 30*time.Millisecond)
			ctx, cancel := context.WithCancel(bg)
			time.AfterFunc(40*time.Millisecond, cancel)
			assert.NoError(t, s.Quiesce(ctx, "op"))
		})
	})
	t.Run("after quiesce", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := safepoint.New(safepoint.OnStall(func(e *safepoint.StallError) { t.Error(e) }))
			leavingWorker(t, s, 6*time.Second)
			done := make(chan struct{})
			s.AfterQuiesce("op", func() { close(done) })
			<-done
		})
	})
}

func TestLeaveAnswersASamplerAndCloseDoesNot(t *testing.T) {
	w := quiet().Register("w")
	require.NoError(t, w.Enter(bg))
	answers := 0
	w.AskForSample(func() { answers++ })
	w.Poll()
	require.Equal(t, 1, answers)
	w.AskForSample(func() { answers++ })
	w.Leave()
	require.Equal(t, 2, answers)
	w.Close()
	assert.Equal(t, 2, answers)
}

func TestAWorkerLeavesAsRequestsArrive(t *testing.T) {
	for name, operation := range waits {
		t.Run(name, func(t *testing.T) {
			s, random := quiet(safepoint.WithTimeout(time.Minute)), rand.New(rand.NewPCG(1, 2))
			w, c := s.Register("w"), newCrew(t, s)
			var begun, ended atomic.Int64 // stays
			c.repeat(func() {
				for range random.IntN(200) {
					if !assert.NoError(t, w.Enter(bg)) {
						return
					}
					ended.Store(begun.Add(1))
					w.Leave()
				}
			})
			for range 10_000 {
				runtime.Gosched()
				stay := begun.Load()
				require.NoError(t, operation(bg, s, w, func() {
					if name != "quiesce" {
						stay = begun.Load()
						runtime.Gosched()
						assert.Equal(t, stay, begun.Load(), "a stay began")
					}
					assert.GreaterOrEqual(t, ended.Load(), stay, "a stay had not ended")
				}))
			}
		})
	}
}
