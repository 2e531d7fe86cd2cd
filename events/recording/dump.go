package recording

import (
	"context"
	"io"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// WriteTo dumps the events that ended before the call and are still in the ring, those of the notable
// requests that it has kept, what is in progress, and what it has of Go's trace. Dumps may run at once, during a pause, and after
// Close. While one is in progress the memory that it reads is not reused, so a flood can add a ring's
// worth for each.
func (r *Recorder) WriteTo(w io.Writer) (int64, error) { return r.writeTo(w, true) }

// latestBytes is how much of the ring can be written well within the second that a failure waits.
const latestBytes = 16 << 20

// writeTo dumps the whole ring, or else about its latest latestBytes.
func (r *Recorder) writeTo(w io.Writer, whole bool) (int64, error) {
	r.ring.SampleNow()
	r.syncScales()
	open := r.inProgress() // first, so that what ends meanwhile is in the dump twice, and not never
	snapshot := r.ring.Snapshot()
	defer snapshot.Close()
	keptBytes := math.MaxInt
	if !whole {
		snapshot.KeepLatest(latestBytes)
		keptBytes = latestBytes / 4
	}
	info, scales, oldest := r.describeDump(snapshot.Taken, snapshot.Evicted)
	kept := r.keeper.records(keptBytes, oldest)

	return format.Write(w, info, func(yield func(event.Record, event.ID) bool) {
		more := true
		// yieldKept passes on the copies up to a record of the ring, and reports whether that is one of them.
		yieldKept := func(end int64, id event.ID) (copied bool) {
			for ; more && len(kept) > 0 && (kept[0].id == id || kept[0].End().UnixNano() <= end); kept = kept[1:] {
				more, copied = yield(kept[0].Record, kept[0].id), copied || kept[0].id == id
			}
			return copied
		}
		snapshot.Each(scales, func(record event.Record, id event.ID) bool {
			if _, end := record.UnixNano(); end >= oldest && !yieldKept(end, id) && more {
				more = yield(record, id)
			}
			return more
		})
		kept = append(kept, open...)
		yieldKept(math.MaxInt64, 0)
	}, r.goTracer.chunks(keptBytes, oldest, whole)...)
}

// describeDump returns a dump's info, the scales of its records, and the Unix nanoseconds before which it has none.
func (r *Recorder) describeDump(end clock.Ticks, evicted [event.Classes]clock.Ticks) (info format.Info, scales []*clock.Scale, oldest int64) {
	info = r.currentInfo()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closedAt != 0 {
		end = r.closedAt
	}
	info.To, info.Evicted = r.timeOf(end), map[string]time.Time{}
	if info.To.Sub(info.From) > r.maxAge {
		info.From = info.To.Add(-r.maxAge)
		oldest = info.From.UnixNano()
	}
	for class, t := range evicted {
		if at := r.timeOf(t); t != 0 && at.After(info.From) {
			info.Evicted[event.Class(class).String()] = at
		}
	}
	return info, slices.Clone(r.scales), oldest
}

// writeKept writes at most so many bytes of the notable requests alone, as a dump whose ring has lost everything.
func (r *Recorder) writeKept(w io.Writer, limit int) error {
	var evicted [event.Classes]clock.Ticks
	for class := range evicted {
		evicted[class] = clock.Now()
	}
	info, _, oldest := r.describeDump(evicted[0], evicted)
	_, err := format.Write(w, info, func(yield func(event.Record, event.ID) bool) {
		for _, kept := range r.keeper.records(limit/2, oldest) {
			if !yield(kept.Record, kept.id) {
				return
			}
		}
	}, r.goTracer.chunks(limit/2, oldest, false)...)
	return err
}

// inProgress returns an event for each thing that has yet to end, if the settings ask for them.
func (r *Recorder) inProgress() (records []identified) {
	r.mu.Lock()
	setting, closed := r.inForce.Select(catalog.InProgress.Name, event.Setting{}), r.closedAt != 0
	r.mu.Unlock()
	if closed || !setting.On {
		return nil
	}
	scale := clock.Sync()
	now := time.Unix(0, scale.UnixNano(clock.Now()))
	for _, reporter := range catalog.InProgressReporters {
		reporter(func(open catalog.Open) {
			if start := time.Unix(0, min(scale.UnixNano(open.Since), now.UnixNano())); now.Sub(start) >= setting.Threshold {
				ctx := trace.ContextWithSpanContext(context.Background(), open.Span)
				records = append(records, identified{catalog.InProgress.Record(ctx, start, now, open.Fields), r.nextOwnID()})
			}
		})
	}
	return records
}

// nextOwnID returns an ID for an event that only dumps have.
func (r *Recorder) nextOwnID() event.ID { return event.MakeID(event.DumpSeries, r.ownEvents.Add(1)) }
