package catalog

import "time"

// The profilers' events. Each is defined by the package that takes its samples.
const (
	CPUName  = "profile.cpu"
	WallName = "profile.wall"
)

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
