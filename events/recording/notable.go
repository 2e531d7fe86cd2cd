package recording

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/text"
)

const (
	// maxKeptBytes bounds the copies, whatever the ring's size, and so the gaps in ids that a reader must track.
	maxKeptBytes = 32 << 20
	// requestShare is the part of the copies that one request may take.
	requestShare = 16
	// followTime is how long after a request's end its spans that outlive it are still looked for.
	followTime = time.Second
)

// A keeper copies the events of notable requests out of the ring, where those of a busy service last only
// seconds. When the copies are too many, the kind of request that takes the most room loses its oldest.
type keeper struct {
	recorder *Recorder
	limit    int // bytes
	pump     *event.Pump
	evicted  atomic.Uint64

	// These belong to the pump.
	finder   *event.Finder
	followed map[[16]byte]*keptRequest
	looked   time.Time

	mu       sync.Mutex
	requests []*keptRequest // oldest first; guarded by mu
	bytes    int            // guarded by mu
}

// A keptRequest is the events of one trace.
type keptRequest struct {
	// These belong to the pump.
	notable event.Record // the latest
	looked  bool
	until   time.Time // when it is no longer followed; zero while it is in progress

	// These are guarded by the keeper's mu.
	kind    catalog.NotableKind
	whole   bool
	marker  identified // its request.kept event, which is made again when one of the above changes
	records []identified
	bytes   int
}

type identified struct {
	event.Record
	id event.ID
}

func startKeeper(r *Recorder, ringBytes int64) *keeper {
	k := &keeper{recorder: r, limit: int(min(ringBytes, maxKeptBytes)), finder: event.NewFinder(r.ring), followed: map[[16]byte]*keptRequest{}}
	k.pump = event.StartPump(func(name string, _ event.Setting) event.Setting {
		return event.Setting{On: name == catalog.Notable.Name}
	}, k.follow, k.look)
	return k
}

// follow takes note of a request.notable event.
func (k *keeper) follow(r event.Record, _ event.ID) {
	fields, request := catalog.Notable.Decode(r), k.followed[r.TraceID()]
	k.mu.Lock()
	defer k.mu.Unlock()
	if request == nil {
		request = &keptRequest{whole: true}
		k.followed[r.TraceID()], k.requests = request, append(k.requests, request)
	}
	request.notable, request.until = r.Clone(), time.Time{}
	request.kind = catalog.KindOf(text.Copy(fields.Name), text.Copy(fields.Reason), r.Duration())
	if fields.Reason == catalog.ReasonSlow || fields.Reason == catalog.ReasonOverdue {
		k.recorder.goTracer.want(request.kind, r.Start(), r.End())
	}
	if fields.Reason != catalog.ReasonOverdue {
		request.until = r.End().Add(followTime)
	}
}

// look copies what the ring has gained of the requests that are followed.
func (k *keeper) look(now time.Time, _ event.Urgency) error {
	if len(k.followed) == 0 {
		return nil
	}
	search := event.Search{Traces: make(map[[16]byte]bool, len(k.followed)), Since: math.MaxInt64}
	for id, request := range k.followed {
		search.Traces[id] = !request.looked
		if !request.looked {
			search.Since = min(search.Since, request.notable.Start().UnixNano())
		}
	}
	found := map[[16]byte][]identified{}
	wholeAfter := k.finder.Look(search, func(r event.Record, id event.ID) { found[r.TraceID()] = append(found[r.TraceID()], identified{r, id}) })

	k.mu.Lock()
	defer k.mu.Unlock()
	for id, request := range k.followed {
		needed := request.notable.Start()
		if request.looked {
			needed = k.looked
		}
		request.looked, request.whole = true, request.whole && wholeAfter < needed.UnixNano()
		k.add(request, found[id])
		if !request.until.IsZero() && now.After(request.until) {
			delete(k.followed, id)
		}
	}
	k.looked = now
	if k.bytes > k.limit {
		k.evict()
	}
	return nil
}

// recordOverhead is what a kept record takes beside its clone, and requestOverhead what a kept request does.
const recordOverhead, requestOverhead = 16, 512

// add needs k.mu. Of a request with too many events, it keeps the longest.
func (k *keeper) add(request *keptRequest, found []identified) {
	if len(found) == 0 && request.marker.id != 0 && request.whole == catalog.Kept.Decode(request.marker.Record).Whole {
		return
	}
	root := request.notable.SpanContext()
	for _, r := range found {
		if request.until.IsZero() && catalog.Span.Is(r.Record) && r.SpanContext().SpanID() == root.SpanID() {
			request.until = r.End().Add(followTime) // it has ended, and the budget had no room to say so
		}
	}
	records := append(request.records, found...)
	bytes := requestOverhead
	for _, r := range records {
		bytes += r.Size() + recordOverhead
	}
	if limit := k.limit / requestShare; bytes > limit {
		records = slices.SortedFunc(slices.Values(records), func(a, b identified) int { return cmp.Compare(b.Duration(), a.Duration()) })
		for ; bytes > limit*3/4 && len(records) > 1; records = records[:len(records)-1] {
			bytes -= records[len(records)-1].Size() + recordOverhead
		}
		records, request.whole = slices.Clone(records), false
	}
	k.bytes += bytes - request.bytes
	request.records, request.bytes = records, bytes
	ctx := trace.ContextWithSpanContext(context.Background(), root)
	request.marker = identified{catalog.Kept.Record(ctx, request.notable.Start(), request.notable.End(), catalog.KeptFields{Whole: request.whole}), k.recorder.nextOwnID()}
}

func (k *keeper) within(limit int) (kept []*keptRequest) {
	fits := make([]bool, len(k.requests))
	for _, i := range byVariety(len(fits), func(i int) (catalog.NotableKind, int) { return k.requests[i].kind, k.requests[i].bytes }) {
		limit -= k.requests[i].bytes
		fits[i] = limit >= 0
	}
	for i, request := range k.requests {
		if fits[i] {
			kept = append(kept, request)
		}
	}
	return kept
}

// evict frees a sixteenth of the room at once, since it looks at every request. It needs k.mu.
func (k *keeper) evict() {
	kept, followed := k.within(k.limit-k.limit/16), map[[16]byte]*keptRequest{}
	k.evicted.Add(uint64(len(k.requests) - len(kept)))
	k.requests, k.bytes = kept, 0
	for _, request := range kept {
		k.bytes += request.bytes
		if id := request.notable.TraceID(); k.followed[id] == request {
			followed[id] = request
		}
	}
	k.followed = followed
}

// records returns at most so many bytes of the copies that ended from oldest on, in the order that they ended.
func (k *keeper) records(limit int, oldest int64) (records []identified) {
	k.mu.Lock()
	requests := k.requests
	if k.bytes > limit {
		requests = k.within(limit)
	}
	for _, request := range requests {
		if len(request.records) > 0 && request.marker.Start().UnixNano() >= oldest {
			records = append(append(records, request.records...), request.marker)
		}
	}
	k.mu.Unlock()
	slices.SortFunc(records, func(a, b identified) int { return cmp.Or(a.End().Compare(b.End()), cmp.Compare(a.id, b.id)) })
	return records
}

func (k *keeper) count() uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	return uint64(len(k.requests))
}
