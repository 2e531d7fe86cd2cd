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
	// maxRoots bounds the notable requests of one trace that have a request.kept event.
	maxRoots = 16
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

// A keptRequest is the events of one trace. It is guarded by the keeper's mu, but that the pump, which alone changes it, reads it without.
type keptRequest struct {
	trace     [16]byte
	roots     []*keptRoot // oldest first
	confirmed bool        // one has ended as notable, and not only been overdue
	kind      catalog.NotableKind
	records   []identified
	bytes     int
}

// A keptRoot is one notable request of a trace, which may call on this process many times.
type keptRoot struct {
	notable       event.Record // the latest
	looked, whole bool
	until         time.Time  // when it is no longer followed; zero while it is in progress
	marker        identified // its request.kept event, which is made again when notable or whole changes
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
		request = &keptRequest{trace: r.TraceID()}
		k.followed[request.trace], k.requests = request, append(k.requests, request)
	}
	root := request.rootOf(r)
	if root == nil {
		root = &keptRoot{whole: true}
		request.roots = append(slices.Delete(request.roots, 0, max(len(request.roots)+1-maxRoots, 0)), root)
	}
	root.notable, root.marker = r.Clone(), identified{}
	ended := fields.Reason != catalog.ReasonOverdue
	if ended {
		root.until, request.confirmed = time.Now().Add(followTime), true
	}
	kind := catalog.KindOf(text.Copy(fields.Name), text.Copy(fields.Reason), r.Duration())
	if ended || !request.confirmed {
		request.kind = kind
	}
	if fields.Reason == catalog.ReasonSlow || fields.Reason == catalog.ReasonOverdue {
		k.recorder.goTracer.want(kind, r.Start(), r.End())
	}
}

// rootOf returns the root whose span r has, or nil.
func (request *keptRequest) rootOf(r event.Record) *keptRoot {
	id := r.SpanContext().SpanID()
	for _, root := range request.roots {
		if root.notable.SpanContext().SpanID() == id {
			return root
		}
	}
	return nil
}

// look copies what the ring has gained of the requests that are followed.
func (k *keeper) look(now time.Time, _ event.Urgency) error {
	if len(k.followed) == 0 {
		return nil
	}
	search := event.Search{Traces: make(map[[16]byte]bool, len(k.followed)), Since: math.MaxInt64}
	for id, request := range k.followed {
		search.Traces[id] = false
		for _, root := range request.roots {
			if !root.looked {
				search.Traces[id], search.Since = true, min(search.Since, root.notable.Start().UnixNano())
			}
		}
	}
	found := map[[16]byte][]identified{}
	wholeAfter := k.finder.Look(search, func(r event.Record, id event.ID) { found[r.TraceID()] = append(found[r.TraceID()], identified{r, id}) })

	k.mu.Lock()
	defer k.mu.Unlock()
	ordinary := map[*keptRequest]bool{}
	for id, request := range k.followed {
		k.add(request, found[id], search.Traces[id])
		over := true
		for _, root := range request.roots {
			k.mark(root, wholeAfter)
			over = over && !root.until.IsZero() && now.After(root.until)
		}
		if over {
			delete(k.followed, id)
		}
		if over && !request.confirmed { // such as a long poll whose route was not known until its end
			ordinary[request], k.bytes = true, k.bytes-request.bytes
		}
	}
	if len(ordinary) > 0 {
		k.requests = slices.DeleteFunc(k.requests, func(request *keptRequest) bool { return ordinary[request] })
	}
	k.looked = now
	if k.bytes > k.limit {
		k.evict()
	}
	return nil
}

// recordOverhead is what a kept record takes beside its clone, and rootOverhead what a root does with its part of the request.
const recordOverhead, rootOverhead = 16, 512

// add needs k.mu. Of a request with too many events, it keeps the longest. again says that it may have some of those found already.
func (k *keeper) add(request *keptRequest, found []identified, again bool) {
	if len(found) == 0 && !again {
		return
	}
	if again && len(request.records) > 0 {
		has := make(map[event.ID]bool, len(request.records))
		for _, r := range request.records {
			has[r.id] = true
		}
		found = slices.DeleteFunc(found, func(r identified) bool { return has[r.id] })
	}
	for _, r := range found {
		if root := request.rootOf(r.Record); root != nil && root.until.IsZero() && catalog.Span.Is(r.Record) {
			root.until = time.Now().Add(followTime) // it has ended, and is notable only if an event says so by then
		}
	}
	records := append(request.records, found...)
	bytes := 0
	for _, root := range request.roots {
		bytes += rootOverhead + root.notable.Size()
	}
	for _, r := range records {
		bytes += r.Size() + recordOverhead
	}
	if limit := k.limit / requestShare; bytes > limit {
		records = slices.SortedFunc(slices.Values(records), func(a, b identified) int { return cmp.Compare(b.Duration(), a.Duration()) })
		for ; bytes > limit*3/4 && len(records) > 1; records = records[:len(records)-1] {
			bytes -= records[len(records)-1].Size() + recordOverhead
		}
		records = slices.Clone(records)
		for _, root := range request.roots {
			root.whole = false
		}
	}
	k.bytes += bytes - request.bytes
	request.records, request.bytes = records, bytes
}

// mark brings a root's request.kept event up to date after a look, at which the ring had lost no
// record since wholeAfter. It needs k.mu.
func (k *keeper) mark(root *keptRoot, wholeAfter int64) {
	needed := root.notable.Start()
	if root.looked {
		needed = k.looked
	}
	root.looked, root.whole = true, root.whole && wholeAfter < needed.UnixNano()
	if root.marker.id == 0 || root.whole != catalog.Kept.Decode(root.marker.Record).Whole {
		ctx := trace.ContextWithSpanContext(context.Background(), root.notable.SpanContext())
		root.marker = identified{catalog.Kept.Record(ctx, root.notable.Start(), root.notable.End(), catalog.KeptFields{Whole: root.whole}), k.recorder.nextOwnID()}
	}
}

// within returns the requests that are most worth keeping and fit in so many bytes, oldest first. It needs k.mu.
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
		if k.followed[request.trace] == request {
			followed[request.trace] = request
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
		for _, r := range request.records {
			if _, end := r.UnixNano(); end >= oldest {
				records = append(records, r)
			}
		}
		for _, root := range request.roots {
			if root.marker.id != 0 && len(request.records) > 0 && root.marker.Start().UnixNano() >= oldest {
				records = append(records, root.marker)
			}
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
