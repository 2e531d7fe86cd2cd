package safepoint

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/builtin"
	"github.com/fermata-go/fermata/internal/clock"
	"github.com/fermata-go/fermata/internal/meter"
)

// A StallError says that an operation gave up waiting for workers, and for which.
// [OnStall] is also given one for a stop's function that overruns.
type StallError struct {
	Operation  string
	Kind       string        // "stop", "handshake", "handshake_all" or "quiesce"
	Waited     time.Duration // since the request; for an overrun, since the function began
	Stragglers []Straggler   // every worker that was late; for an overrun, the function
	Behind     string        // the operation that this one was still queued behind, if any
	Overrun    bool
	Err        error // the context's, or context.DeadlineExceeded for the timeout
}

// shown is how many stragglers a message names.
const shown = 3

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
	separator := " for "
	for _, s := range e.Stragglers[:min(len(e.Stragglers), shown)] {
		b.WriteString(separator + s.String())
		separator = ", "
	}
	if more := len(e.Stragglers) - shown; more > 0 {
		fmt.Fprintf(&b, " and %d more", more)
	}
	fmt.Fprintf(&b, ": %v", e.Err)
	return b.String()
}

// Unwrap returns Err.
func (e *StallError) Unwrap() error { return e.Err }

// String returns the name, with the cause and place if they are known.
func (s Straggler) String() string {
	why := strings.ReplaceAll(string(s.Cause), "_", " ")
	if s.Where != "" {
		why = strings.TrimSpace(why + " in " + s.Where)
	}
	if why == "" {
		return fmt.Sprintf("%q", s.Name)
	}
	return fmt.Sprintf("%q (%s)", s.Name, why)
}

func logStall(e *StallError) {
	var stacks strings.Builder
	for _, s := range e.Stragglers[:min(len(e.Stragglers), shown)] {
		if s.Stack != "" {
			fmt.Fprintf(&stacks, "%q:\n%s", s.Name, s.Stack)
		}
	}
	slog.Warn(e.Error(), "operation", e.Operation, "stacks", stacks.String())
}

// maxReports bounds what a hung OnStall function can pin.
const maxReports = 64

// A reporter calls OnStall on a goroutine that lives while there is work for it.
type reporter struct {
	mu    sync.Mutex
	queue []*StallError // the first is being reported
}

func (s *Synchronizer) report(e *StallError) {
	meter.Stalls.Observe(meter.Key{Operation: e.Operation, Kind: e.Kind}, 0)
	if now := clock.Now(); builtin.Stall.Enabled() {
		fields := builtin.StallFields{Operation: e.Operation, Kind: e.Kind, Error: e.Error()}
		if len(e.Stragglers) > 0 {
			fields.Stack = e.Stragglers[0].Stack
		}
		builtin.Stall.Emit(context.Background(), now-clock.Current().Ticks(e.Waited), now, fields)
	}
	own := *e // the requester's caller may change its error
	own.Stragglers = append([]Straggler(nil), e.Stragglers...)
	r := &s.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) > maxReports {
		return
	}
	if r.queue = append(r.queue, &own); len(r.queue) == 1 {
		go s.deliverReport(&own)
	}
}

func (s *Synchronizer) deliverReport(e *StallError) {
	defer func() {
		r := &s.reports
		r.mu.Lock()
		defer r.mu.Unlock()
		r.queue[0] = nil
		if r.queue = r.queue[1:]; len(r.queue) > 0 {
			go s.deliverReport(r.queue[0])
		}
	}()
	s.onStall(e)
}
