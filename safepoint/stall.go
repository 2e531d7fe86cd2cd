package safepoint

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/label"
)

// A StallError says that an operation gave up waiting for workers, and for which.
// [OnStall] is also given one for a stop's function that overruns.
type StallError struct {
	Operation  string
	Kind       string        // "stop", "handshake", "handshake_all" or "quiesce"
	Waited     time.Duration // since the request; for an overrun, since the function began
	Stragglers []Straggler   // the late workers, longest late first; for an overrun, the function
	Behind     string        // the operation that this one was still queued behind, if any
	Overrun    bool
	Err        error // the context's, or context.DeadlineExceeded for the timeout
}

// maxNamed is how many stragglers a message names.
const maxNamed = 3

// joinNamed lists names, which are the first of so many stragglers in all.
func joinNamed(names []string, all int) string {
	if all > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), all-len(names))
	}
	return strings.Join(names, ", ")
}

// Error returns one line.
func (e *StallError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "safepoint: %s %q ", e.Kind, e.Operation)
	waited := e.Waited.Round(10 * time.Microsecond)
	if e.Overrun {
		fmt.Fprintf(&b, "has held every worker for %v", waited)
		if len(e.Stragglers) > 0 && e.Stragglers[0].Where != "" {
			b.WriteString(", in " + e.Stragglers[0].Where)
		}
		return b.String()
	}
	fmt.Fprintf(&b, "waited %v", waited)
	if e.Behind != "" {
		fmt.Fprintf(&b, " behind %q", e.Behind)
	}
	var names []string
	for _, s := range e.Stragglers[:min(len(e.Stragglers), maxNamed)] {
		names = append(names, s.String())
	}
	if len(names) > 0 {
		b.WriteString(" for " + joinNamed(names, len(e.Stragglers)))
	}
	fmt.Fprintf(&b, ": %v", e.Err)
	return b.String()
}

// Unwrap returns Err.
func (e *StallError) Unwrap() error { return e.Err }

// maxReports bounds the memory that a hung OnStall function can keep in use.
const maxReports = 64

// A reporter calls OnStall for one report at a time, each on a goroutine of its own.
type reporter struct {
	mu    sync.Mutex
	queue []*StallError // the first is being reported
}

// report counts a stall, emits its event and queues it for OnStall. It never waits.
func (s *Synchronizer) report(e *StallError) {
	stats.Stalls.Observe(stats.Key{Operation: e.Operation, Kind: e.Kind}, 0)
	if now := clock.Now(); catalog.Stall.Enabled() {
		fields := catalog.StallFields{Operation: e.Operation, Kind: e.Kind, Error: e.Error()}
		if len(e.Stragglers) > 0 {
			fields.Stack = e.Stragglers[0].frames
		}
		catalog.Stall.Emit(context.Background(), now-clock.Current().Ticks(e.Waited), now, fields)
	}
	own := *e // the requester's caller may change its error
	own.Stragglers = slices.Clone(e.Stragglers)
	r := &s.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) > maxReports {
		return
	}
	r.queue = append(r.queue, &own)
	if len(r.queue) == 1 {
		go s.deliverReport(&own)
	}
}

// deliverReport calls OnStall for the first report of the queue. However that ends, it starts the next.
func (s *Synchronizer) deliverReport(e *StallError) {
	defer func() {
		r := &s.reports
		r.mu.Lock()
		defer r.mu.Unlock()
		r.queue = slices.Delete(r.queue, 0, 1)
		if len(r.queue) > 0 {
			go s.deliverReport(r.queue[0])
		}
	}()
	evidence.Save()
	s.config.onStall(e)
}

func logStall(e *StallError) {
	var stacks strings.Builder
	for _, s := range e.Stragglers[:min(len(e.Stragglers), maxNamed)] {
		if s.Stack != "" {
			fmt.Fprintf(&stacks, "%q:\n%s", s.Name, s.Stack)
		}
	}
	slog.Warn(e.Error(), "operation", e.Operation, "stacks", stacks.String())
}

// callWatched calls the stop's function, and reports it if it is still running at the deadline of its
// context, or has run for the synchronizer's timeout. It needs the stop token, and functionTag fitted.
//
//go:noinline
func (st *stop) callWatched(fn func(context.Context) error) error {
	start, allowed := time.Now(), st.s.config.timeout
	if !st.ownDeadline {
		allowed = min(allowed, st.deadline.Sub(start))
	}
	timer := time.AfterFunc(allowed, func() { st.reportOverrun(time.Since(start)) })
	tag := &st.s.functionTag
	tag.Wear()
	defer func() {
		st.inner.ended.Store(true)
		timer.Stop()
		if tag.Worn() || tag.WornAmongOthers() {
			tag.Remove(st.ctx)
		}
	}()
	return fn(st.inner)
}

// reportOverrun reports the stop's function, with its stack if it is still running when that is captured.
func (st *stop) reportOverrun(elapsed time.Duration) {
	stillRunning := false
	st.s.capturer.request(captureRequest{
		prepare: func() bool { return true },
		onTaken: func() { stillRunning = !st.inner.ended.Load() },
		onProfile: func(snapshot *label.Snapshot) {
			var late *lateStack
			if found := snapshot.Stack(st.s.functionTag.ID, stopFunction); stillRunning && found != nil {
				late = newLateStack(found, nil)
			}
			st.s.report(&StallError{
				Operation: st.name, Kind: st.kind, Waited: elapsed, Overrun: true,
				Stragglers: []Straggler{late.straggler(st.name, elapsed)}, Err: context.DeadlineExceeded,
			})
		},
	})
}
