package safepoint

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// maxReports bounds what a hung OnStall function can pin.
const maxReports = 64

// A reporter calls OnStall on a goroutine that lives while there is work for it.
type reporter struct {
	mu    sync.Mutex
	queue []*StallError // the first is being reported
}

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
	evidence.Save()
	s.onStall(e)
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
