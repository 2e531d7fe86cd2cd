package main

import (
	"context"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/events"
	fermata "github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

type worker = safepoint.Worker

var bg = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

var scratch = sync.OnceValue(func() string { return must(os.MkdirTemp("", "fermata-bench")) })

func settings(text string) events.Settings { return must(events.ParseSettings(text)) }

func one(v float64) []float64 { return []float64{v} }

// limit is a stated bound, shown in a contender's place.
func limit(v float64) trial { return func() []float64 { return one(v) } }

func since(t time.Time) float64 { return float64(time.Since(t)) }

func timed(fn func()) float64 {
	start := time.Now()
	fn()
	return since(start)
}

// perCall times loop(n), with n grown until that takes 100 ms.
func perCall(loop func(n int)) trial {
	return func() []float64 {
		for n := 1000; ; {
			start := time.Now()
			loop(n)
			elapsed := time.Since(start)
			if elapsed >= 100*time.Millisecond {
				return one(float64(elapsed) / float64(n))
			}
			n = int(float64(n) * min(float64(130*time.Millisecond)/float64(elapsed), 100))
		}
	}
}

// on runs loop on so many goroutines at once, so that perCall gives the time per goroutine.
func on(goroutines int, loop func(n int)) func(int) {
	return func(n int) {
		var wg sync.WaitGroup
		for range goroutines {
			wg.Go(func() { loop(n) })
		}
		wg.Wait()
	}
}

func cores() int { return runtime.GOMAXPROCS(0) }

// repeat samples fn after each gap, for d and at least five times.
func repeat(d, gap time.Duration, fn func() float64) (samples []float64) {
	for start := time.Now(); time.Since(start) < d || len(samples) < 5; {
		time.Sleep(gap)
		samples = append(samples, fn())
	}
	return samples
}

// step is the unit of busy work, about 100 ns.
//
//go:noinline
func step(x uint64) uint64 {
	for range 64 {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}

// A load is busy workers or goroutines, which count their steps.
type load struct {
	over  atomic.Bool
	_     [128]byte
	wg    sync.WaitGroup
	steps atomic.Int64
}

func (l *load) work(w *worker) error {
	n := int64(0)
	for x := uint64(1); !l.over.Load(); n++ {
		x = step(x)
		w.Poll()
	}
	l.steps.Add(n)
	return nil
}

func (l *load) plainWork() {
	n := int64(0)
	for x := uint64(1); !l.over.Load(); n++ {
		x = step(x)
	}
	l.steps.Add(n)
}

// goroutines starts n together, or the first would keep the rest from being made.
func (l *load) goroutines(n int, fn func()) *load {
	start := make(chan struct{})
	for range n {
		l.wg.Go(func() { <-start; fn() })
	}
	close(start)
	return l
}

func plainLoad(n int) *load {
	l := new(load)
	return l.goroutines(n, l.plainWork)
}

func workerLoad(s *safepoint.Synchronizer, n int) *load {
	l := new(load)
	return l.goroutines(n, func() { check(s.Run(bg, "busy", l.work)) })
}

func (l *load) tasks(g *fermata.Group, n int) *load {
	l.wg.Add(n)
	for range n {
		must(g.Go(bg, "busy", func(w *worker) error { defer l.wg.Done(); return l.work(w) }))
	}
	return l
}

func taskLoad(rt *fermata.Runtime, n int) *load { return new(load).tasks(rt.NewGroup("load"), n) }

func (l *load) stop() (steps float64) {
	l.over.Store(true)
	l.wg.Wait()
	return float64(l.steps.Load())
}

// heap returns the bytes in use, goroutines' stacks too.
func heap() float64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}
