package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"

	fermata "github.com/fermata-go/fermata/runtime"
)

func init() { children["echo-client"] = echoClient }

func echoClient(args []string) {
	conn := must(net.Dial("tcp", args[0]))
	defer conn.Close()
	buf := make([]byte, 1)
	for _, ns := range repeat(2*window, time.Millisecond, func() float64 {
		start := time.Now()
		must(conn.Write(buf))
		must(conn.Read(buf))
		return since(start)
	}) {
		fmt.Println("sample", ns)
	}
}

func roundTrips() []float64 {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		must(io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})) // plain reads and writes
	}()
	return numbers(`sample (\S+)`, command(must(os.Executable()), "echo-client", listener.Addr().String()))
}

func timerLateness(length func() time.Duration) trial {
	return func() []float64 {
		return repeat(window, 0, func() float64 {
			d, start := length(), time.Now()
			time.Sleep(d)
			return since(start) - float64(d)
		})
	}
}

// beside compares a host's latency beside six busy tasks and six busy goroutines.
func beside(name string, tailTarget bool, measure trial) row {
	under := func(start func() *load) trial {
		return func() []float64 {
			defer start().stop()
			return measure()
		}
	}
	return row{name: name + ", beside six busy tasks", unit: "ns", tails: true, ours: under(func() *load { return taskLoad(fermata.New(), 6) }), others: []contender{
		{name: "beside six plain goroutines", target: 20, tail: tailTarget, run: under(func() *load { return plainLoad(6) })},
		floor("an idle process", measure),
	}}
}

func throughput(start func() *load) trial {
	return func() []float64 {
		began, l := time.Now(), start()
		time.Sleep(2 * window)
		return one(l.stop() / since(began) * 1e3)
	}
}

// emptyTasks times n submissions from one goroutine, until all have run.
func emptyTasks(open func(done func()) (submit, closePool func())) trial {
	return func() []float64 {
		const n = 500_000
		var wg sync.WaitGroup
		submit, closePool := open(wg.Done)
		defer closePool()
		wg.Add(n)
		start := time.Now()
		for range n {
			submit()
		}
		wg.Wait()
		return one(since(start) / n)
	}
}

func emptyTaskRow() row {
	return row{name: "Start and finish of an empty task", unit: "ns", ours: emptyTasks(func(done func()) (func(), func()) {
		rt, fn := fermata.New(), func(*worker) error { done(); return nil }
		return func() { must(rt.Go(bg, "empty", fn)) }, func() { check(rt.Close(bg)) }
	}), others: []contender{
		peer("ants", 1, emptyTasks(func(done func()) (func(), func()) {
			pool := must(ants.NewPool(cores()))
			return func() { check(pool.Submit(done)) }, pool.Release
		})),
		peer("pond", 0, emptyTasks(func(done func()) (func(), func()) {
			pool := pond.NewPool(cores())
			return func() { check(pool.Go(done)) }, pool.StopAndWait
		})),
		peer("pond, with a handle to wait on", 0, emptyTasks(func(done func()) (func(), func()) {
			pool := pond.NewPool(cores())
			return func() { pool.Submit(done) }, pool.StopAndWait
		})),
		peer("go", 0, emptyTasks(func(done func()) (func(), func()) { return func() { go done() }, func() {} })),
		floor("a channel pool", emptyTasks(func(done func()) (func(), func()) {
			queue := make(chan func(), 4096)
			l := new(load).goroutines(cores(), func() {
				for fn := range queue {
					fn()
				}
			})
			return func() { queue <- done }, func() { close(queue); l.stop() }
		})),
	}}
}

func waitOfANewRun() []float64 {
	rt := fermata.New()
	g := rt.NewGroup("load")
	defer new(load).tasks(g, 1000).stop()
	return repeat(window, time.Millisecond, func() (ns float64) {
		start := time.Now()
		check(g.Run(bg, "request", func(*worker) error { ns = since(start); return nil }))
		return ns
	})
}

// shareError is the worst relative distance, in percent, of a group's steps from its weight's share.
func shareError() []float64 {
	rt := fermata.New(fermata.WithSlots(2))
	weights, tasks := []int{1, 2, 4}, []int{1000, 10, 2}
	var loads []*load
	var groups []*fermata.Group
	for i, weight := range weights {
		g := rt.NewGroup(fmt.Sprint(weight), fermata.WithWeight(weight))
		g.Suspend()
		groups, loads = append(groups, g), append(loads, new(load).tasks(g, tasks[i]))
	}
	for _, g := range groups {
		g.Resume()
	}
	time.Sleep(2 * window)
	for _, l := range loads {
		l.over.Store(true)
	}
	var total, worst float64
	for _, l := range loads {
		total += l.stop()
	}
	for i, l := range loads {
		worst = max(worst, math.Abs(l.stop()/total/(float64(weights[i])/7)-1))
	}
	return one(100 * worst)
}

func bytesPerQueuedTask() []float64 {
	const n = 1_000_000
	rt := fermata.New()
	g := rt.NewGroup("queued")
	g.Suspend()
	before, goroutines := heap(), runtime.NumGoroutine()
	for range n {
		must(g.Go(bg, "queued", empty))
	}
	each := (heap() - before) / n
	if runtime.NumGoroutine() > goroutines+10 {
		panic("queued tasks have goroutines")
	}
	check(rt.Close(bg))
	return one(each)
}

// lockedSteps has 16 workers poll while they own one plain mutex.
func lockedSteps(start func(l *load, body func(poll func()))) trial {
	return throughput(func() *load {
		l := new(load)
		var mu sync.Mutex
		for range 16 {
			start(l, func(poll func()) {
				for x := uint64(1); !l.over.Load(); l.steps.Add(100) {
					mu.Lock()
					for range 100 {
						x = step(x)
						poll()
					}
					mu.Unlock()
				}
			})
		}
		return l
	})
}

// contended shows what sharing the scheduler's lock costs each goroutine.
func contended(name string, loop func(int)) row {
	return row{name: name + ", on all cores", unit: "ns", ours: perCall(on(cores(), loop)), others: []contender{floor("on one core", perCall(loop))}}
}

// pollingSteps does n steps, each followed by a poll. Ten steps take about a microsecond.
func pollingSteps(n int, poll func()) {
	for x := uint64(1); n > 0; n-- {
		x = step(x)
		poll()
	}
}

// A job is a piece of realistic work. It is given a task's Poll and Blocking, or a plain goroutine's stand-ins.
type job func(poll func(), blocking func(string, func()))

func (j job) asTask(w *worker) error {
	j(w.Poll, w.Blocking)
	return nil
}

func (j job) plain() { j(func() {}, func(_ string, fn func()) { fn() }) }

// handlerRow has callers goroutines each run one job after another.
func handlerRow(name string, callers int, j job) row {
	jobsPerMs := func(open func() (call func())) trial {
		return throughput(func() *load {
			l, call := new(load), open()
			return l.goroutines(callers, func() {
				var n int64
				for ; !l.over.Load(); n++ {
					call()
				}
				l.steps.Add(1000 * n)
			})
		})
	}
	return row{name: "Realistic work: " + name, unit: "jobs/ms", more: true, ours: jobsPerMs(func() func() {
		rt, fn := fermata.New(), j.asTask
		return func() { check(rt.Run(bg, "handler", fn)) }
	}), others: []contender{peer("plain goroutines", 0, jobsPerMs(func() func() { return j.plain }))}}
}

// batchRow starts n jobs from one goroutine, and waits for all.
func batchRow(name string, n int, j job) row {
	jobsPerMs := func(batch func()) trial {
		return func() []float64 { return one(float64(n) / timed(batch) * 1e6) }
	}
	return row{name: "Realistic work: " + name, unit: "jobs/ms", more: true, ours: jobsPerMs(func() {
		rt, fn := fermata.New(), j.asTask
		for range n {
			must(rt.Go(bg, "job", fn))
		}
		check(rt.Close(bg))
	}), others: []contender{peer("plain goroutines", 0, jobsPerMs(func() {
		var wg sync.WaitGroup
		for range n {
			wg.Go(j.plain)
		}
		wg.Wait()
	}))}}
}

func realisticRows() []row {
	handler := func(wait func()) job {
		return func(poll func(), blocking func(string, func())) {
			pollingSteps(100, poll)
			blocking("backend", wait)
			pollingSteps(100+rand.N(300), poll)
		}
	}
	var mu sync.Mutex
	// Each round is 20 µs of work, of which 1 µs is under the mutex.
	locker := func(pollsWhileLocked bool) job {
		return func(poll func(), _ func(string, func())) {
			lockedPoll := func() {}
			if pollsWhileLocked {
				lockedPoll = poll
			}
			for range 500 {
				pollingSteps(190, poll)
				mu.Lock()
				pollingSteps(10, lockedPoll)
				mu.Unlock()
			}
		}
	}
	return []row{
		handlerRow("a Run of 20-50 µs on each core, whose Blocking does not wait", cores(), handler(func() {})),
		handlerRow("64 Runs of 20-50 µs, whose Blocking waits 1 ms", 64, handler(func() { time.Sleep(time.Millisecond) })),
		batchRow("Go of 20 µs tasks", 20_000, func(poll func(), _ func(string, func())) { pollingSteps(200, poll) }),
		batchRow("10 ms tasks that take a plain mutex between polls", 64, locker(false)),
		batchRow("10 ms tasks that own a plain mutex at one poll in 20", 64, locker(true)),
	}
}

func schedulerRows() []row {
	rows := []row{
		beside("Loopback round trip from another process", true, roundTrips),
		beside("Lateness of a 1 ms timer", false, timerLateness(func() time.Duration { return time.Millisecond })),
		// A millisecond is exactly two slices, which flatters the row above.
		beside("Lateness of a 1-2 ms timer", false, timerLateness(func() time.Duration { return time.Millisecond + rand.N(time.Millisecond) })),
	}
	for _, n := range []int{2, 100, 10_000} {
		rows = append(rows, row{
			name: fmt.Sprintf("Throughput of %d CPU-bound tasks", n), unit: "steps/µs", more: true,
			ours:   throughput(func() *load { return taskLoad(fermata.New(), n) }),
			others: []contender{peer("plain goroutines", 0.95, throughput(func() *load { return plainLoad(n) }))},
		})
	}
	rows = append(rows, realisticRows()...)
	rt := fermata.New()
	return append(rows, emptyTaskRow(),
		contended("Runtime.Run with a free slot", func(n int) {
			for range n {
				check(rt.Run(bg, "empty", empty))
			}
		}),
		contended("Blocking in a task", func(n int) {
			check(rt.Run(bg, "blocks", func(w *worker) error {
				for range n {
					w.Blocking("nothing", func() {})
				}
				return nil
			}))
		}),
		row{name: "Wait of a new Run behind 1,000 busy tasks", unit: "ns", tails: true, ours: waitOfANewRun, others: []contender{peer("one slice", 1, limit(500_000))}},
		row{name: "Worst share error of groups weighted 1:2:4, with 1,000:10:2 tasks", unit: "%", ours: shareError, others: []contender{peer("the limit", 1, limit(5))}},
		row{name: "Memory of each of a million queued tasks", unit: "B", maxRounds: 1, ours: bytesPerQueuedTask, others: []contender{peer("the limit", 1, limit(300))}},
		row{name: "Throughput of tasks that poll while they own a plain mutex", unit: "steps/µs", more: true, ours: lockedSteps(func(l *load, body func(func())) {
			l.wg.Add(1)
			must(rt.Go(bg, "locker", func(w *worker) error { defer l.wg.Done(); body(w.Poll); return nil }))
		}), others: []contender{peer("plain goroutines", 0, lockedSteps(func(l *load, body func(func())) { l.goroutines(1, func() { body(func() {}) }) }))}},
	)
}
