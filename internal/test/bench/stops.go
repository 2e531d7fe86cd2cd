package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	fermata "github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

const window = 500 * time.Millisecond

// timeToStop is from the call to the function's first instruction.
func timeToStop(s *safepoint.Synchronizer) (ns float64) {
	start := time.Now()
	check(s.StopTheWorld(bg, "bench", func(context.Context) error { ns = since(start); return nil }))
	return ns
}

func stopsAmongTasks(n int, gap time.Duration) trial {
	return func() []float64 {
		rt := fermata.New()
		defer taskLoad(rt, n).stop()
		return repeat(window, gap, func() float64 { return timeToStop(rt.Synchronizer) })
	}
}

// goStops reads Go's own histogram, taking each stop at the low edge of its bucket.
func goStops(n int) trial {
	return func() (samples []float64) {
		read := func() *metrics.Float64Histogram {
			sample := []metrics.Sample{{Name: "/sched/pauses/stopping/other:seconds"}}
			metrics.Read(sample)
			return sample[0].Value.Float64Histogram()
		}
		defer plainLoad(n).stop()
		before := read()
		repeat(window, time.Millisecond, func() float64 { runtime.ReadMemStats(new(runtime.MemStats)); return 0 })
		after := read()
		for i, count := range after.Counts {
			samples = append(samples, slices.Repeat(one(after.Buckets[i]*1e9), int(count-before.Counts[i]))...)
		}
		return samples
	}
}

// A world is one way to stop workers: by a synchronizer, or by a read-write mutex.
type world struct {
	work func(body func(poll func()))
	stop func(fn func())
}

func ourWorld(options ...safepoint.Option) func() world {
	return func() world {
		s := safepoint.New(options...)
		return world{
			work: func(body func(func())) { check(s.Run(bg, "w", func(w *worker) error { body(w.Poll); return nil })) },
			stop: func(fn func()) { check(s.StopTheWorld(bg, "bench", func(context.Context) error { fn(); return nil })) },
		}
	}
}

// plainWorld waits for stragglers with everyone else held, as HotSpot does.
var plainWorld = ourWorld(safepoint.WithPatience(time.Hour, time.Hour))

func mutexWorld() world {
	var mu sync.RWMutex
	return world{
		work: func(body func(func())) {
			mu.RLock()
			defer mu.RUnlock()
			body(func() { mu.RUnlock(); mu.RLock() })
		},
		stop: func(fn func()) {
			mu.Lock()
			defer mu.Unlock()
			fn()
		},
	}
}

func (w world) timeToStop() (ns float64) {
	start := time.Now()
	w.stop(func() { ns = since(start) })
	return ns
}

func (w world) busy(n int) *load {
	l := new(load)
	return l.goroutines(n, func() {
		w.work(func(poll func()) {
			steps := int64(0)
			for x := uint64(1); !l.over.Load(); steps++ {
				x = step(x)
				poll()
			}
			l.steps.Add(steps)
		})
	})
}

func stopsIn(newWorld func() world, workers, outsiders int) trial {
	return func() []float64 {
		w := newWorld()
		defer w.busy(workers).stop()
		defer plainLoad(outsiders).stop()
		return repeat(window, time.Millisecond, w.timeToStop)
	}
}

func compute(d time.Duration) {
	for start, x := time.Now(), uint64(1); time.Since(start) < d; {
		x = step(x)
	}
}

// straggle stops a world of one punctual worker and some that poll at the given
// periods. It gives the punctual one's longest hold, or else the time to stop.
func straggle(newWorld func() world, wantHold bool, wait func(time.Duration), periods ...time.Duration) trial {
	return func() []float64 {
		w, l := newWorld(), new(load)
		var longest float64
		for _, period := range periods {
			l.goroutines(1, func() {
				w.work(func(poll func()) {
					for !l.over.Load() {
						wait(period)
						poll()
					}
				})
			})
		}
		time.Sleep(10 * time.Millisecond)
		l.goroutines(1, func() {
			w.work(func(poll func()) {
				for !l.over.Load() {
					runtime.Gosched() // leaves the requester a processor
					start := time.Now()
					poll()
					longest = max(longest, since(start))
				}
			})
		})
		time.Sleep(5 * time.Millisecond)
		delay := w.timeToStop()
		l.stop()
		if wantHold {
			return one(longest)
		}
		return one(delay)
	}
}

func stragglerRows(name string, holdTarget, startTarget float64, wait func(time.Duration), periods ...time.Duration) (rows []row) {
	for i, what := range []string{"Longest hold of a punctual worker", "Start of the operation"} {
		rows = append(rows, row{name: what + " beside " + name, unit: "ns", ours: straggle(ourWorld(), i == 0, wait, periods...), others: []contender{
			peer("sync.RWMutex", []float64{holdTarget, startTarget}[i], straggle(mutexWorld, i == 0, wait, periods...)),
			peer("a plain stop", 0, straggle(plainWorld, i == 0, wait, periods...)),
		}})
	}
	return rows
}

func throughputUnder(newWorld func() world, workers int, stopping bool) trial {
	return func() []float64 {
		w := newWorld()
		start, l := time.Now(), w.busy(workers)
		for time.Since(start) < window {
			if stopping {
				w.stop(func() { compute(time.Millisecond) })
			} else {
				time.Sleep(window)
			}
		}
		return one(l.stop() / since(start) * 1e3)
	}
}

func stormRow(who string, workers int) row {
	return row{name: "Throughput under back-to-back 1 ms stops, of " + who, unit: "steps/µs", more: true, ours: throughputUnder(ourWorld(), workers, true), others: []contender{
		peer("with no stops", 0.4, throughputUnder(ourWorld(), workers, false)), peer("sync.RWMutex", 0, throughputUnder(mutexWorld, workers, true)),
	}}
}

func stopsAfter(prepare func(*safepoint.Synchronizer)) trial {
	return func() []float64 {
		s := safepoint.New()
		prepare(s)
		runtime.GC()
		return repeat(20*time.Millisecond, 0, func() float64 { return timeToStop(s) })
	}
}

func registerIdle(s *safepoint.Synchronizer) {
	for range 100_000 {
		w := s.Register("idle")
		check(w.Enter(bg))
		w.Leave()
	}
}

// burst has 100,000 Runs in progress at once, or with a nil s only their goroutines.
func burst(s *safepoint.Synchronizer) {
	const n = 100_000
	var inside sync.WaitGroup
	inside.Add(n)
	wait := func(*worker) error { inside.Done(); inside.Wait(); return nil }
	on(n, func(int) {
		if s == nil {
			_ = wait(nil)
		} else {
			check(s.Run(bg, "burst", wait))
		}
	})(0)
}

func keptAfterBurst() []float64 {
	burst(nil) // Go keeps its own record of each goroutine
	s := safepoint.New()
	before := heap()
	burst(s)
	kept := heap() - before
	runtime.KeepAlive(s)
	return one(max(kept, 0) / (1 << 20))
}

func handshakes() []float64 {
	s := safepoint.New()
	defer workerLoad(s, 1).stop()
	for len(s.Workers()) == 0 {
		time.Sleep(time.Millisecond)
	}
	w := s.Workers()[0]
	return repeat(window, time.Millisecond, func() float64 {
		start := time.Now()
		check(s.Handshake(bg, "bench", w, func(*worker) {}))
		return since(start)
	})
}

// channelVisits is the hand-rolled handshake: the worker checks a channel at each step.
func channelVisits() []float64 {
	l, requests := new(load), make(chan chan struct{}, 1)
	defer l.goroutines(1, func() {
		for x := uint64(1); !l.over.Load(); x = step(x) {
			select {
			case done := <-requests:
				close(done)
			default:
			}
		}
	}).stop()
	return repeat(window, time.Millisecond, func() float64 {
		start, done := time.Now(), make(chan struct{})
		requests <- done
		<-done
		return since(start)
	})
}

func quiesces() []float64 {
	s, l := safepoint.New(), new(load)
	defer l.goroutines(1, func() {
		for x := uint64(1); !l.over.Load(); {
			check(s.Run(bg, "reader", func(*worker) error { x = step(x); return nil }))
		}
	}).stop()
	return repeat(window, time.Millisecond, func() float64 {
		start := time.Now()
		check(s.Quiesce(bg, "bench"))
		return since(start)
	})
}

func stopRows() (rows []row) {
	for _, n := range []int{2, 100, 1000, 10_000} {
		r := row{name: fmt.Sprintf("Time to safepoint, %d busy tasks", n), unit: "ns", tails: true, ours: stopsAmongTasks(n, time.Millisecond), others: []contender{
			peer("Go's own stop", 2, goStops(n)),
			peer("sync.RWMutex", map[int]float64{1000: 50}[n], stopsIn(mutexWorld, n, 0)),
		}}
		if n <= 1000 { // more busy threads than that keep a small machine for minutes
			r.others = append(r.others, peer("HotSpot", 8, javaMatching(`FindDeadlocks.*?Reaching safepoint: (\d+)`, fmt.Sprint("-Xlog:safepoint Safepoints ", n))))
		}
		rows = append(rows, r)
	}
	var slow []time.Duration
	for i := range time.Duration(8) {
		slow = append(slow, (23+4*i)*time.Millisecond)
	}
	none := []contender{peer("with none", 0.5, stopsAfter(func(*safepoint.Synchronizer) {}))}
	return slices.Concat(rows,
		stragglerRows("a 200 ms straggler", 50, 1/1.1, compute, 200*time.Millisecond),
		stragglerRows("8 workers that poll every 23-51 ms", 0, 0, time.Sleep, slow...),
		[]row{
			// With a worker on every core, the requester itself waits for Go to preempt one.
			stormRow("a worker on every core", cores()),
			stormRow("one worker", 1),
			{name: "A stop with 100,000 idle workers", unit: "ns", ours: stopsAfter(registerIdle), others: none},
			{name: "A stop after a burst of 100,000 Runs", unit: "ns", ours: stopsAfter(burst), others: none},
			{name: "Memory kept after that burst", unit: "MiB", ours: keptAfterBurst},
			{name: "Handshake with a busy worker", unit: "ns", tails: true, ours: handshakes, others: []contender{peer("a channel checked at each step", 0, channelVisits)}},
			{name: "Quiesce beside a busy reader", unit: "ns", tails: true, ours: quiesces, others: []contender{peer("sync.RWMutex", 0, stopsIn(mutexWorld, 1, 0))}},
			{name: "Time to safepoint, 2 busy workers beside 6 busy goroutines", unit: "ns", tails: true, ours: stopsIn(ourWorld(), 2, 6), others: []contender{
				peer("sync.RWMutex", 0, stopsIn(mutexWorld, 2, 6)), peer("a plain stop", 0, stopsIn(plainWorld, 2, 6)),
			}},
		})
}
