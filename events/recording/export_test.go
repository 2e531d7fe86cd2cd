package recording

import (
	"testing"
	"time"
)

// SetGoWindow sets how long Go keeps its trace for the recorders that the test starts.
func SetGoWindow(t *testing.T, length time.Duration) {
	before := windowTime
	windowTime = length
	t.Cleanup(func() { windowTime = before })
}

// GoTraceIsSettled reports whether some of Go's trace has been kept, and no more is due. It reads none.
func (r *Recorder) GoTraceIsSettled() bool {
	r.goTracer.mu.Lock()
	defer r.goTracer.mu.Unlock()
	return len(r.goTracer.stretches) > 0 && len(r.goTracer.due) == 0
}

// GapAfterWindow returns how long a tracer waits to read Go's window again, once that has had such a length.
func GapAfterWindow(length time.Duration) time.Duration {
	var t goTracer
	t.settle(time.Unix(0, 0), time.Unix(0, int64(length)))
	return t.gap()
}

// GoWindowStart returns the time from which Go's own window has the trace.
func (r *Recorder) GoWindowStart() time.Time { return r.goTracer.read(true)[0].From }
