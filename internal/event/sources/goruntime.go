// Package sources samples Go's runtime and the process's cgroup. Importing it defines their events.
package sources

import (
	"math"
	"runtime/metrics"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/gostats"
)

// processPeriod is short enough to tell a slow request's surroundings from the rest,
// at a cost of about 10 µs a sample.
const processPeriod = 200 * time.Millisecond

// Reading runtime/metrics stops nothing.
func init() {
	catalog.Periodic(catalog.GoRuntime.Name, event.Stop, event.Setting{Period: processPeriod}, openGoRuntime)
}

const (
	gcCycles   = "/gc/cycles/total:gc-cycles"
	gcPauses   = "/sched/pauses/total/gc:seconds"
	gcCPU      = "/cpu/classes/gc/total:cpu-seconds"
	gcIdleCPU  = "/cpu/classes/gc/mark/idle:cpu-seconds"
	assistCPU  = "/cpu/classes/gc/mark/assist:cpu-seconds"
	latencies  = "/sched/latencies:seconds"
	mutexWait  = "/sync/mutex/wait/total:seconds"
	goroutines = "/sched/goroutines:goroutines"
	runnable   = "/sched/goroutines/runnable:goroutines"
	processors = "/sched/gomaxprocs:threads"
	heapLive   = "/gc/heap/live:bytes"
	heapGoal   = "/gc/heap/goal:bytes"
)

type reading struct {
	*gostats.Reader
	at  clock.Ticks
	cpu time.Duration
}

func newReading() *reading {
	return &reading{gostats.NewReader(gcCycles, gcPauses, gcCPU, gcIdleCPU, assistCPU, latencies, mutexWait, goroutines, runnable, processors, heapLive, heapGoal), clock.Now(), processCPU()}
}

func seconds(s float64) time.Duration { return time.Duration(max(s, 0) * 1e9) }

func openGoRuntime() catalog.Source[catalog.GoRuntimeFields] {
	before, now := newReading(), newReading()
	return func(emit catalog.Emit[catalog.GoRuntimeFields], _ bool) {
		before, now = now, before
		now.Read()
		now.at, now.cpu = clock.Now(), processCPU()
		level := now.Uint64
		spent := func(name string) time.Duration { return seconds(now.Float64(name) - before.Float64(name)) }
		spread := func(name string) (sum, p99, most time.Duration) {
			return summarize(before.Histogram(name), now.Histogram(name))
		}
		f := catalog.GoRuntimeFields{
			GCCycles: level(gcCycles) - before.Uint64(gcCycles),
			GCCpu:    max(spent(gcCPU)-spent(gcIdleCPU), 0), AssistCPU: spent(assistCPU), MutexWait: spent(mutexWait),
			CPU: max(now.cpu-before.cpu, 0), Goroutines: level(goroutines), Runnable: level(runnable), Processors: level(processors),
			HeapLive: level(heapLive), HeapGoal: level(heapGoal),
		}
		f.GCPause, _, f.GCPauseMax = spread(gcPauses)
		_, f.SchedLatencyP99, f.SchedLatencyMax = spread(latencies)
		emit(before.at, now.at, nil, f)
	}
}

// summarize describes what a histogram gained, taking each value at its bucket's low
// edge, which is at most a fifth less.
func summarize(before, now *metrics.Float64Histogram) (sum, p99, most time.Duration) {
	var total, seen uint64
	for i, n := range now.Counts {
		total += n - before.Counts[i]
	}
	rank := uint64(math.Ceil(0.99 * float64(total)))
	for i, n := range now.Counts {
		n -= before.Counts[i]
		if n > 0 {
			most = seconds(now.Buckets[i])
			sum += time.Duration(n) * most
			if seen < rank {
				p99 = most
			}
			seen += n
		}
	}
	return sum, p99, most
}
