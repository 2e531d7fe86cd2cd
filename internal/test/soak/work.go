//go:build unix

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	goruntime "runtime"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

func (s *service) transfers(n int) func(*safepoint.Worker) error {
	return func(w *safepoint.Worker) error {
		for i := 0; i < n && w.Context().Err() == nil; i++ {
			span := moved.Begin()
			s.ledger.transfer(w)
			span.End(w.Context(), struct{ Note string }{"a transfer"})
			s.emitted.Add(1)
		}
		return w.Context().Err()
	}
}

// soon returns a context that is sometimes too short.
func soon() (context.Context, context.CancelFunc) {
	if rand.IntN(5) == 0 {
		return context.WithTimeout(context.Background(), rand.N(time.Millisecond))
	}
	return context.WithCancel(context.Background())
}

// outcome counts an operation, which may have failed only by its deadline.
func (s *service) outcome(what string, err error) {
	insist(err == nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, safepoint.ErrTerminated), "%s: %v", what, err)
	if err != nil {
		s.count(what + ": failed")
	} else {
		s.count(what + ": ok")
	}
}

func (s *service) startWork() {
	for range 4 {
		s.every(time.Millisecond, func() {
			ctx, cancel := soon()
			defer cancel()
			ctx, span := s.tracer.Start(ctx, "request")
			defer span.End()
			s.outcome("request", s.rt.Synchronizer.Run(ctx, "request", func(w *safepoint.Worker) error {
				return s.rt.Synchronizer.Run(w.Context(), "handler", s.transfers(3))
			}))
		})
	}
	s.every(5*time.Millisecond, func() {
		w := s.rt.Register("connection")
		defer w.Close()
		check(w.Enter(context.Background()))
		check(s.transfers(5)(w))
		check(w.Sleep(w.Context(), time.Millisecond))
	})
	reader := s.rt.Register("reader")
	s.every(time.Millisecond, func() {
		for range 1 + rand.IntN(20) {
			check(reader.Enter(context.Background()))
			insist(!s.ledger.rates.Load().freed, "a reader saw freed rates")
			reader.Leave()
		}
	})
	for range 2 {
		s.every(time.Millisecond, func() {
			ctx, cancel := soon()
			defer cancel()
			s.outcome("request with a slot", s.rt.Run(ctx, "request", func(w *safepoint.Worker) error {
				w.Blocking("read", goruntime.Gosched)
				return s.transfers(2)(w)
			}))
		})
	}
	for range 8 {
		s.every(10*time.Millisecond, s.runTask)
	}
}

// runTask gives one task one fate, and checks that it ran once or says why not.
func (s *service) runTask() {
	var calls atomic.Int64
	group, fate := s.groups[rand.IntN(len(s.groups))], rand.IntN(12)
	task, err := group.Go(context.Background(), "task", func(w *safepoint.Worker) error {
		calls.Add(1)
		switch err := s.transfers(rand.IntN(200))(w); {
		case err != nil:
			return err
		case fate == 0:
			panic("a task's bug")
		case fate == 1:
			w.Blocking("exit", goruntime.Goexit)
		case fate == 2:
			return s.rt.Run(w.Context(), "child", func(w *safepoint.Worker) error { w.Poll(); return nil })
		}
		return nil
	})
	if errors.Is(err, runtime.ErrOverloaded) {
		s.count("task: refused")
		return
	}
	check(err)
	// A suspended task keeps the mutexes that it owns, so these are brief.
	switch pause := func() { time.Sleep(rand.N(time.Millisecond)) }; fate {
	case 3:
		pause()
		task.Cancel(nil)
	case 4:
		task.Suspend()
		pause()
		task.Resume()
	case 5:
		group.Suspend()
		pause()
		group.Resume()
	}
	err = task.Wait(context.Background())
	insist(calls.Load() == 1 || calls.Load() == 0 && err != nil, "a task ran %d times, and ended with %v", calls.Load(), err)
	insist((err != nil) == (fate <= 1) || fate == 3, "a task of fate %d ended with %v", fate, err)
	s.count(map[bool]string{true: "task: ok", false: "task: failed"}[err == nil])
}

func (s *service) startOperations() {
	operation := func(what string, period time.Duration, fn func(context.Context) error) {
		s.every(period, func() {
			ctx, cancel := soon()
			defer cancel()
			s.outcome(what, fn(ctx))
		})
	}
	operation("checkpoint", 20*time.Millisecond, func(ctx context.Context) error { return s.ledger.checkpoint(ctx, s.rt.Synchronizer) })
	operation("stop that panics", 200*time.Millisecond, func(ctx context.Context) error {
		defer func() { _ = recover() }()
		return s.rt.StopTheWorld(ctx, "panics", func(context.Context) error { panic("an operation's bug") })
	})
	visit := func(w *safepoint.Worker) {
		insist(w.State() != safepoint.StateRunnable, "%s runs during its callback", w.Name())
	}
	operation("handshake all", 50*time.Millisecond, func(ctx context.Context) error { return s.rt.HandshakeAll(ctx, "flush", visit) })
	operation("handshake", 10*time.Millisecond, func(ctx context.Context) error {
		if workers := s.rt.Workers(); len(workers) > 0 {
			return s.rt.Handshake(ctx, "flush", workers[rand.IntN(len(workers))], visit)
		}
		return safepoint.ErrTerminated
	})
	operation("quiesce", 10*time.Millisecond, func(ctx context.Context) error {
		old := s.ledger.rates.Swap(new(rates))
		err := s.rt.Quiesce(ctx, "swap")
		if err == nil {
			old.freed = true
			return nil
		}
		s.rt.AfterQuiesce("free", func() { old.freed = true; s.count("after quiesce") })
		return err
	})
}
