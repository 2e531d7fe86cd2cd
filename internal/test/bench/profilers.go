package main

import (
	"io"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/felixge/fgprof"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/safepoint"
)

// A profiler runs until the function that it returns is called.
type profiler func() (stop func())

func noProfiler() func() { return func() {} }

func wallSampling() func() {
	rec := must(recording.Start(recording.WithSettings(settings("profile.wall"))))
	return func() { check(rec.Close(bg)) }
}

func fgprofSampling() func() {
	stop := fgprof.Start(io.Discard, fgprof.FormatFolded)
	return func() { check(stop()) }
}

// stepsUnder is the throughput of a worker that leaves the sampler a processor.
func stepsUnder(p profiler) trial {
	return func() []float64 {
		defer p()()
		return throughput(func() *load { return workerLoad(safepoint.New(), 1) })()
	}
}

// overheadAmongIdle is the processor time that a profiler adds, in percent of one processor,
// beside a worker that naps and 10,000 idle goroutines.
func overheadAmongIdle(p profiler) trial {
	return func() []float64 {
		idle, s := make(chan struct{}), safepoint.New()
		var over atomic.Bool
		l := new(load).goroutines(10_000, func() { <-idle }).goroutines(1, func() {
			check(s.Run(bg, "naps", func(w *worker) (err error) {
				for err == nil && !over.Load() {
					err = w.Sleep(bg, window/2)
				}
				return err
			}))
		})
		runtime.GC()
		stop, start, before := p(), time.Now(), processorTime()
		time.Sleep(2 * window)
		used := 100 * (processorTime() - before) / since(start)
		stop()
		over.Store(true)
		close(idle)
		l.stop()
		return one(used)
	}
}

func processorTime() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano() + usage.Stime.Nano())
}

func profilerRows() []row {
	return []row{
		{name: "Throughput under wall sampling at 100 Hz", unit: "steps/µs", more: true, ours: stepsUnder(wallSampling), others: []contender{
			peer("with no sampling", 0.99, stepsUnder(noProfiler)), peer("fgprof", 0, stepsUnder(fgprofSampling)),
		}},
		{name: "Processor time of wall sampling, with 10,000 idle goroutines", unit: "%", ours: overheadAmongIdle(wallSampling), others: []contender{
			peer("fgprof", 10, overheadAmongIdle(fgprofSampling)), floor("no sampling", overheadAmongIdle(noProfiler)),
		}},
	}
}
