package catalog

import (
	"math"
	"runtime/metrics"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// processPeriod is short enough to tell a slow request's surroundings from the rest,
// at a cost of about 10 µs a sample.
const processPeriod = 200 * time.Millisecond

// GoRuntime is sampled from runtime/metrics, which stops nothing.
var GoRuntime = Periodic("go.runtime", event.Stop, event.Setting{Period: processPeriod}, openGoRuntime)

// GoRuntimeFields covers the time since the last sample. The levels are those at its end.
type GoRuntimeFields struct {
	GCCycles        uint64
	GCPause         time.Duration // in all
	GCPauseMax      time.Duration
	GCCpu           time.Duration // without idle processors'; Go adds it at the end of a cycle
	AssistCPU       time.Duration // the part of that taken from goroutines that allocate
	SchedLatencyP99 time.Duration // of runnable goroutines' waits for a processor
	SchedLatencyMax time.Duration
	MutexWait       time.Duration

	Goroutines, Runnable, Processors uint64
	HeapLive, HeapGoal               uint64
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
	at      clock.Ticks
	samples []metrics.Sample
	byName  map[string]*metrics.Value
}

func newReading() *reading {
	r := &reading{byName: map[string]*metrics.Value{}}
	for _, name := range []string{gcCycles, gcPauses, gcCPU, gcIdleCPU, assistCPU, latencies, mutexWait, goroutines, runnable, processors, heapLive, heapGoal} {
		r.samples = append(r.samples, metrics.Sample{Name: name})
	}
	for i := range r.samples {
		r.byName[r.samples[i].Name] = &r.samples[i].Value
	}
	return r.read()
}

func (r *reading) read() *reading {
	metrics.Read(r.samples)
	r.at = clock.Now()
	return r
}

func seconds(s float64) time.Duration { return time.Duration(max(s, 0) * 1e9) }

func openGoRuntime() Source[GoRuntimeFields] {
	before, now := newReading(), newReading()
	return func(emit Emit[GoRuntimeFields], _ bool) {
		before, now = now, before.read()
		level := func(name string) uint64 { return now.byName[name].Uint64() }
		spent := func(name string) time.Duration {
			return seconds(now.byName[name].Float64() - before.byName[name].Float64())
		}
		spread := func(name string) (sum, p99, most time.Duration) {
			return summarize(before.byName[name].Float64Histogram(), now.byName[name].Float64Histogram())
		}
		f := GoRuntimeFields{
			GCCycles: level(gcCycles) - before.byName[gcCycles].Uint64(),
			GCCpu:    max(spent(gcCPU)-spent(gcIdleCPU), 0), AssistCPU: spent(assistCPU), MutexWait: spent(mutexWait),
			Goroutines: level(goroutines), Runnable: level(runnable), Processors: level(processors),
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
		if n -= before.Counts[i]; n > 0 {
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
