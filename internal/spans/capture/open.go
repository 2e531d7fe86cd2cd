package capture

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

const (
	// maxOpen bounds the spans that are known to be in progress, at 96 bytes each. Past it a new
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
	followed         bool // the recorder has been told that it is overdue
	flags            trace.TraceFlags
	trace            trace.TraceID
	id, parent       trace.SpanID
	began            clock.Ticks
	goroutine        uint64
	key              requestKey
}

// A place is where a span's entry is, unless another has taken that since.
type place struct {
	shard, index int32
	serial       uint32
}

func (o *openSpans) init() { o.shards = make([]openShard, min(runtime.GOMAXPROCS(0), 16)) }

func (o *openSpans) add(s *span) place {
	at, key := place{shard: int32(percpu.Hint(len(o.shards)))}, s.key()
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
		began: s.began, goroutine: s.goroutine, key: key,
	}
	sh.mu.Unlock()
	return at
}

// remove reports whether the recorder has been told that the span is overdue.
func (o *openSpans) remove(at place) (followed bool) {
	sh := &o.shards[at.shard]
	sh.mu.Lock()
	if e := &sh.entries[at.index]; e.serial == at.serial {
		followed = e.followed
		e.serial, e.key, sh.free = 0, requestKey{}, append(sh.free, at.index)
	}
	sh.mu.Unlock()
	return followed
}

func (o *openSpans) rename(at place, key requestKey) {
	sh := &o.shards[at.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if e := &sh.entries[at.index]; e.serial == at.serial {
		e.key = key
	}
}

// each calls visit with each entry and its lock, which it lets go of often, so that no span waits long.
func (o *openSpans) each(visit func(*openSpan)) {
	const atOnce = 256
	for i := range o.shards {
		sh := &o.shards[i]
		for from, more := 0, true; more; from += atOnce {
			sh.mu.Lock()
			for j := from; j < min(from+atOnce, len(sh.entries)); j++ {
				if e := &sh.entries[j]; e.serial != 0 {
					visit(e)
				}
			}
			more = from+atOnce < len(sh.entries)
			sh.mu.Unlock()
		}
	}
}

func (e *openSpan) spanContext() trace.SpanContext {
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: e.trace, SpanID: e.id, TraceFlags: e.flags})
}

// reportOverdue emits an event for each request that has become slow without ending. One that is given
// its name or its route only at its end may yet prove ordinary. The event is emitted with the entry's
// lock, so it comes before the one of the request's end.
func (p *Provider) reportOverdue() {
	now, scale := clock.Now(), clock.Current()
	p.open.each(func(e *openSpan) {
		age := scale.Duration(now - e.began)
		if !e.request || e.overdue || age < minOverdue {
			return
		}
		usual, threshold := p.usual.lookUp(p.usual.find(e.key))
		if age < threshold {
			return
		}
		fields := catalog.NotableFields{Name: e.key.recorded(), Reason: catalog.ReasonOverdue, Usual: usual, Threshold: threshold, Goroutine: e.goroutine}
		e.overdue, e.followed = true, p.judge.admitToRecorder(kind{Name: fields.Name, Reason: fields.Reason})
		if e.followed {
			catalog.Notable.Emit(trace.ContextWithSpanContext(context.Background(), e.spanContext()), e.began, now, fields)
		}
	})
}

func init() {
	catalog.InProgressReporters = append(catalog.InProgressReporters, func(report catalog.ReportInProgress) {
		if p := running.Load(); p != nil {
			p.open.report(report)
		}
	})
}

func (o *openSpans) report(report catalog.ReportInProgress) {
	var entries []openSpan
	o.each(func(e *openSpan) { entries = append(entries, *e) })
	var requests, spans []catalog.Open
	for _, e := range entries {
		open := catalog.Open{Span: e.spanContext(), Since: e.began, Fields: catalog.InProgressFields{Name: e.key.recorded(), Goroutine: e.goroutine}}
		if e.parent.IsValid() {
			open.Fields.Parent = e.parent.String()
		}
		if e.request {
			requests = append(requests, open)
		} else {
			spans = append(spans, open)
		}
	}
	report.Oldest(catalog.OpenRequest, requests)
	report.Oldest(catalog.OpenSpan, spans)
}
