// Package tracing turns Fermata's events into OpenTelemetry spans and metrics, on the
// host's own providers.
//
//	bridge, err := tracing.Start()
//	if err != nil {
//		return err
//	}
//	defer bridge.Close(ctx)
//
// A request that a stop held gets a worker.pause span in its own trace, which names the
// operation and the worker that was late for it. The stop gets a trace of its own:
//
//	safepoint checkpoint
//	├─ safepoint.begin
//	│  ├─ safepoint.sync          one for each attempt
//	│  └─ safepoint.straggler     with its stack while late
//	├─ vm.operation checkpoint
//	└─ safepoint.end
//
// A user's event becomes a child of the span in the context that it ended with.
//
// # Costs
//
// Spans are made afterwards, on the bridge's goroutine, with the recorded times, so no
// worker or pause waits for a provider. The SDK's queue is shared with the host and
// drops silently, so the bridge keeps to a budget in which slow and failed stops come
// first; see [WithSpanBudget] and [Sampler]. Metrics are counted where things happen,
// before any threshold, budget or full buffer.
package tracing
