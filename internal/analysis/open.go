package analysis

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// maxOpenBytes bounds the in_progress events that are kept. It has room for all of several dumps' whose names are ordinary.
const maxOpenBytes = 16 << 20

// An OpenItem is one thing that had yet to end when a dump was taken.
type OpenItem struct {
	Service string        `json:"service,omitempty"`
	Kind    string        `json:"kind"`
	Name    string        `json:"name"`
	State   string        `json:"state,omitempty"`
	Worker  string        `json:"worker,omitempty"`
	Start   time.Time     `json:"start"`
	Age     time.Duration `json:"age_ns"`
	Trace   TraceID       `json:"trace_id,omitzero"`
}

// OpenItemOf describes an in_progress event, without its service.
func OpenItemOf(r event.Record) OpenItem {
	f := catalog.InProgress.Decode(r)
	return OpenItem{Kind: f.Kind, Name: f.Name, State: f.State, Worker: f.Worker, Start: r.Start().UTC(), Age: r.Duration(), Trace: r.TraceID()}
}

// An OpenList is what was in progress at the last dump of each recorder.
type OpenList struct {
	Count  int        `json:"count"`
	Oldest []OpenItem `json:"oldest"`
	// Unrecorded has the dumps' own words for what they had no room for, which is not in Count.
	Unrecorded []string `json:"unrecorded,omitempty"`
}

// IsZero reports whether nothing was in progress.
func (l OpenList) IsZero() bool { return l.Count == 0 && len(l.Unrecorded) == 0 }

// Limit keeps the n oldest.
func (l *OpenList) Limit(n int) { l.Oldest = l.Oldest[:min(len(l.Oldest), n)] }

// OpenEvents gathers the in_progress events of each recorder's last dump. Those of earlier dumps
// have ended since, or are in the last one too. The zero OpenEvents is empty.
type OpenEvents struct {
	dumps map[string]*openDump // by the recorder's id
	bytes int
}

// An openDump is the in_progress events of one dump.
type openDump struct {
	taken   time.Time
	service string
	spans   map[spanKey]event.Record
	others  []event.Record
	leftOut int // for lack of room
	bytes   int
}

// Add takes the in_progress event that src is passing on.
func (o *OpenEvents) Add(src *source.Source, r event.Record) {
	if o.dumps == nil {
		o.dumps = map[string]*openDump{}
	}
	dump := o.dumps[src.Run]
	if dump != nil && src.Chunk.To.Before(dump.taken) {
		return
	}
	if dump != nil && src.Chunk.To.After(dump.taken) {
		o.bytes -= dump.bytes
		dump = nil
	}
	if dump == nil {
		dump = &openDump{taken: src.Chunk.To, service: serviceOf(src.Chunk), spans: map[spanKey]event.Record{}}
		o.dumps[src.Run] = dump
	}
	if o.bytes+r.Size() > maxOpenBytes {
		dump.leftOut++
		return
	}
	o.bytes, dump.bytes = o.bytes+r.Size(), dump.bytes+r.Size()
	if IsSpan(r) {
		dump.spans[spanKeyOf(r)] = r.Clone()
	} else {
		dump.others = append(dump.others, r.Clone())
	}
}

// End takes the span event that src is passing on, and forgets that its span was in progress.
func (o *OpenEvents) End(src *source.Source, r event.Record) {
	if dump := o.dumps[src.Run]; dump != nil && len(dump.spans) > 0 {
		delete(dump.spans, spanKeyOf(r))
	}
}

// lastDumps returns the dumps that no later one has replaced, not even one with nothing in progress.
func (o *OpenEvents) lastDumps(src *source.Source) (dumps []*openDump) {
	for _, run := range slices.Sorted(maps.Keys(o.dumps)) {
		if dump := o.dumps[run]; !dump.taken.Before(src.LastDump(run)) {
			dumps = append(dumps, dump)
		}
	}
	return dumps
}

func (d *openDump) records() []event.Record {
	records := slices.AppendSeq(slices.Clone(d.others), maps.Values(d.spans))
	slices.SortStableFunc(records, byStart)
	return records
}

// Records returns the events, the oldest first.
func (o *OpenEvents) Records(src *source.Source) (records []event.Record) {
	for _, dump := range o.lastDumps(src) {
		records = append(records, dump.records()...)
	}
	slices.SortStableFunc(records, func(a, b event.Record) int { return cmp.Compare(b.Duration(), a.Duration()) })
	return records
}

func (o *OpenEvents) list(src *source.Source) OpenList {
	l := OpenList{Oldest: []OpenItem{}}
	for _, dump := range o.lastDumps(src) {
		l.Count += dump.leftOut
		for _, r := range dump.records() {
			item := OpenItemOf(r)
			item.Service = dump.service
			if item.Kind == catalog.OpenMore {
				l.Unrecorded = append(l.Unrecorded, item.Name)
			} else {
				l.Count, l.Oldest = l.Count+1, append(l.Oldest, item)
			}
		}
	}
	slices.SortStableFunc(l.Oldest, func(a, b OpenItem) int { return cmp.Compare(b.Age, a.Age) })
	return l
}

// isOpenRequest reports whether an in_progress event is a request, or stands for those that a dump had no room for.
func isOpenRequest(r event.Record) bool {
	f := catalog.InProgress.Decode(r)
	return f.Kind == catalog.OpenRequest || f.Kind == catalog.OpenMore && strings.HasSuffix(f.Name, " "+catalog.OpenRequest)
}
