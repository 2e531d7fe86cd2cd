package export

import (
	"context"
	"crypto/sha256"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// stableIDs gives the spans of one recorder's events ids that depend only on the recorder and the
// event, so that every replay of that event, from whichever file, gives the same ones.
type stableIDs struct {
	recorder string
	latest   event.ID                  // of the event that was read last
	waits    map[event.Record]event.ID // that the builder may be keeping back for their stops
	state    [sha256.Size]byte
}

func newStableIDs(recorder string) *stableIDs {
	return &stableIDs{recorder: recorder, waits: map[event.Record]event.ID{}}
}

// read comes before the builder is given r.
func (s *stableIDs) read(r event.Record, id event.ID) {
	s.latest = id
	if r.HasSpan() && (catalog.Pause.Is(r) || catalog.TaskQueue.Is(r)) {
		s.waits[r] = id
	}
}

// seed makes the next ids those of r's span, or of the tree of the stop that r is the operation of.
func (s *stableIDs) seed(r event.Record) {
	id, keptBack := s.waits[r]
	delete(s.waits, r)
	if !keptBack {
		id = s.latest
	}
	var stop uint64
	if catalog.Operation.Is(r) {
		stop = catalog.Operation.Decode(r).SafepointID
	}
	// An event's times are no identity where it has an id, since two dumps may convert them differently.
	var identity []byte
	switch {
	case id == 0:
		identity = fmt.Appendf(nil, "%q %s %d %d %d %s", s.recorder, r.Schema().Name, r.Start().UnixNano(), r.Duration(), r.Worker().ID, r.SpanContext().SpanID())
		for _, f := range r.Schema().Fields {
			if f.Name != "safepoint_id" { // which in version 1 depends on what else is read
				identity = fmt.Append(identity, " ", r.Value(&f))
			}
		}
	case stop != 0:
		identity = fmt.Appendf(nil, "%q stop %d", s.recorder, stop)
	default:
		identity = fmt.Appendf(nil, "%q event %d", s.recorder, id)
	}
	s.state = sha256.Sum256(identity)
}

// NewIDs implements the SDK's IDGenerator.
func (s *stableIDs) NewIDs(context.Context) (trace.TraceID, trace.SpanID) {
	s.state = sha256.Sum256(s.state[:])
	return trace.TraceID(s.state[:16]), trace.SpanID(s.state[16:24])
}

// NewSpanID implements the SDK's IDGenerator.
func (s *stableIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := s.NewIDs(ctx)
	return id
}
