package catalog

import (
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

// The periodic events, each of which is defined by the package that takes its samples, and the one that buffers emit.
var (
	GoRuntime = describe[GoRuntimeFields]("go.runtime")
	Throttle  = describe[ThrottleFields]("cgroup.throttle")
	CPU       = describe[CPUFields]("profile.cpu")
	Wall      = describe[WallFields](WallName)
	Lost      = describe[event.LostFields](event.LostName)
)

// WallName is that of the wall sampler's event.
const WallName = "profile.wall"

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
	CPU             time.Duration // that the kernel gave the process; 0 where it does not say

	Goroutines, Runnable, Processors uint64
	HeapLive, HeapGoal               uint64
}

// ThrottleFields covers the time since the last sample.
type ThrottleFields struct {
	Periods   uint64        // of the kernel's, in which the quota ran out
	Throttled time.Duration // summed over processors, so it can exceed the interval
}

// CPUFields covers one window of Go's CPU profiler, for one stack and set of labels.
type CPUFields struct {
	Worker   string
	WorkerID uint64
	Labels   string
	Time     time.Duration
	Error    string // why there are no samples of this window
}

// WallFields covers the wait of a sample for its worker's safe point.
type WallFields struct {
	Worker   string
	WorkerID uint64
	State    string
	Time     time.Duration // that the sample stands for
}
