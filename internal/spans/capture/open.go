package capture

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

const (
	// maxOpen bounds the spans that are known to be in progress, at 88 bytes each. Past it a new
	// span takes the place of an old one, so spans that never end cannot fill the table for good.
	maxOpen = 1 << 16
	// minOverdue is the least age at which a request that has yet to end is notable. A busy service's ring
	// holds a few seconds of spans, so the recorder must begin to keep the request's by then.
	minOverdue = time.Second
)

// openSpans is a copy of what a dump needs to know of each span that has yet to end.
type openSpans struct {
	shards    []openShard
	untracked atomic.Uint64
}

type openShard struct {
	mu      sync.Mutex
	entries []openSpan
	free    []int32
	oldest  int32 // about the oldest entry, once all are in use
	serial  uint32
	_       [percpu.CacheLine]byte
}

type openSpan struct {
	serial           uint32 // 0 while the entry is free
	request, overdue bool
	flags            trace.TraceFlags
	trace            trace.TraceID
	id, parent       trace.SpanID
	began            clock.Ticks
	goroutine        uint64
	name             string
}

// A place is where a span's entry is, unless another has taken that since.
type place struct {
	shard, index int32
	serial       uint32
}

func (o *openSpans) init() { o.shards = make([]openShard, min(runtime.GOMAXPROCS(0), 16)) }

func (o *openSpans) add(s *span) place {
	at := place{shard: int32(percpu.Hint(len(o.shards)))}
	sh := &o.shards[at.shard]
	sh.mu.Lock()
	switch last := len(sh.free) - 1; {
	case last >= 0:
		at.index, sh.free = sh.free[last], sh.free[:last]
	case len(sh.entries) < maxOpen/len(o.shards):
		at.index, sh.entries = int32(len(sh.entries)), append(sh.entries, openSpan{})
	default:
		at.index, sh.oldest = sh.oldest, (sh.oldest+1)%int32(len(sh.entries))
		o.untracked.Add(1)
	}
	sh.serial = max(sh.serial+1, 1)
	at.serial = sh.serial
	sh.entries[at.index] = openSpan{
		serial: at.serial, request: s.parent == nil, flags: s.sc.TraceFlags(), trace: s.sc.TraceID(), id: s.sc.SpanID(), parent: s.parentID,
		began: s.began, goroutine: s.goroutine, name: s.name,
	}
	sh.mu.Unlock()
	return at
}

func (o *openSpans) remove(at place) {
	sh := &o.shards[at.shard]
	sh.mu.Lock()
	if e := &sh.entries[at.index]; e.serial == at.serial {
		e.serial, e.name, sh.free = 0, "", append(sh.free, at.index)
	}
	sh.mu.Unlock()
}

func (o *openSpans) rename(at place, name string) {
	sh := &o.shards[at.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if e := &sh.entries[at.index]; e.serial == at.serial {
		e.name = name
	}
}

// collect returns copies of the entries that choose, which is called with their lock, reports true for.
func (o *openSpans) collect(choose func(*openSpan) bool) (chosen []openSpan) {
	for i := range o.shards {
		sh := &o.shards[i]
		sh.mu.Lock()
		for j := range sh.entries {
			if e := &sh.entries[j]; e.serial != 0 && choose(e) {
				chosen = append(chosen, *e)
			}
		}
		sh.mu.Unlock()
	}
	return chosen
}

func (e *openSpan) spanContext() trace.SpanContext {
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: e.trace, SpanID: e.id, TraceFlags: e.flags})
}

// reportOverdue emits an event for each request that has become slow without ending.
func (p *Provider) reportOverdue() {
	now, scale := clock.Now(), clock.Current()
	lookUp := func(e *openSpan) (usual, threshold time.Duration) {
		return p.usual.lookUp(p.usual.find(requestKey{name: e.name}))
	}
	overdue := p.open.collect(func(e *openSpan) bool {
		age := scale.Duration(now - e.began)
		if !e.request || e.overdue || age < minOverdue {
			return false
		}
		_, threshold := lookUp(e)
		e.overdue = age >= threshold
		return e.overdue
	})
	for _, e := range overdue {
		if p.judge.admitToRecorder(kind{Name: e.name, Reason: catalog.ReasonOverdue}) {
			usual, threshold := lookUp(&e)
			ctx := trace.ContextWithSpanContext(context.Background(), e.spanContext())
			catalog.Notable.Emit(ctx, e.began, now, catalog.NotableFields{Name: e.name, Reason: catalog.ReasonOverdue, Usual: usual, Threshold: threshold})
		}
	}
}

var providers stats.Set[Provider]

func init() {
	catalog.InProgressReporters = append(catalog.InProgressReporters, func(report catalog.ReportInProgress) {
		for p := range providers.All() {
			if !p.closed.Load() {
				p.open.report(report, catalog.OpenRequest)
				p.open.report(report, catalog.OpenSpan)
			}
		}
	})
}

func (o *openSpans) report(report catalog.ReportInProgress, kind string) {
	var all []catalog.Open
	for _, e := range o.collect(func(e *openSpan) bool { return e.request == (kind == catalog.OpenRequest) }) {
		open := catalog.Open{Span: e.spanContext(), Since: e.began, Fields: catalog.InProgressFields{Name: e.name, Goroutine: e.goroutine}}
		if e.parent.IsValid() {
			open.Fields.Parent = e.parent.String()
		}
		all = append(all, open)
	}
	report.Oldest(kind, all)
}
