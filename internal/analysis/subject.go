package analysis

import (
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// A subjectKind is what is explained.
type subjectKind uint8

const (
	spanSubject   subjectKind = iota // a request, by its span, or by its task or handler in a plain Go trace
	eventsSubject                    // a request of which only events are known
	taskSubject                      // a task or an event that is in no request
	stopSubject
	waitSubject // a wait in a plain Go trace
)

// A subject is what the first reading chose, and the second gathers the evidence for.
type subject struct {
	kind         subjectKind
	run, service string // its recorder's id, and whose that is
	name         string
	start, end   int64
	trace        TraceID

	// Of a request that has a span.
	id, parent              trace.SpanID
	goroutine, endGoroutine timeline.GoID
	usual                   time.Duration // 0 if that is not known
	served                  bool          // it serves a client or a queue, and is no background job
	open                    bool          // it has yet to end
	failed                  bool
	notable                 bool // the service found it slow or paused
	typical                 bool // it is explained only to compare others with
	companion               bool // or only as the other end of a call
	unseen                  int  // slow requests that were passed over, for their number

	lacks lack // why Go's trace does not explain it, if that is so

	longest   event.Record // of its events, if it has no span and is not a stop
	stop      *Stop
	*evidence // nil but from its gathering to its explanation
}

func (s *subject) length() time.Duration { return time.Duration(s.end - s.start) }

func (s *subject) interval() timeline.Interval { return timeline.Interval{Start: s.start, End: s.end} }

func (s *subject) overlaps(start, end, margin int64) bool {
	return end >= s.start-margin && start <= s.end+margin
}

// Slow means what it does in the service: slowFactor times the usual, and at least slowFloor. A
// request with no usual to compare with is slow from longRequest.
const (
	slowFactor  = 4
	slowFloor   = 20 * time.Millisecond
	longRequest = 100 * time.Millisecond
	// minSamples is how many requests of a name make a usual.
	minSamples = 8
)

func (s *subject) isSlow() bool {
	if s.usual == 0 {
		return s.notable || s.length() >= longRequest
	}
	return s.notable || s.length() >= max(slowFloor, slowFactor*s.usual)
}

// excess returns how much longer than usual it took.
func (s *subject) excess() time.Duration { return max(s.length()-s.usual, 0) }

// owns reports whether r is one of the subject's own events.
func (s *subject) owns(r event.Record) bool {
	start, end := r.UnixNano()
	switch {
	case s.kind == stopSubject || s.typical:
		return false
	case s.kind != taskSubject:
		return s.trace == TraceID(r.TraceID())
	case start < s.start-int64(time.Microsecond) || end > s.end+int64(time.Microsecond):
		return false // a worker is reused, so its events are the subject's only within the subject's time
	case s.longest.Worker().ID != 0:
		return r.Worker().ID == s.longest.Worker().ID
	}
	return start == s.start && end == s.end && r.Schema().Name == s.longest.Schema().Name
}

func (s *subject) describe() string {
	switch s.kind {
	case spanSubject:
		return fmt.Sprintf("request %q", s.name)
	case waitSubject:
		return "wait in " + s.name
	case stopSubject:
		return fmt.Sprintf("stop %d, %q", s.stop.ID, s.stop.Operation)
	default:
	}
	kind, name := "event", s.longest.Schema().Name
	if catalog.Is(name) {
		kind, name = "task", s.longest.Worker().Name
	}
	if s.kind == eventsSubject {
		kind = "request"
	}
	return fmt.Sprintf("%s %q", kind, name)
}

// labelKeys are the attributes that say more of a call than a name such as "sql.conn.query" does.
var labelKeys = []string{"db.operation.name", "db.operation", "db.collection.name", "db.sql.table", "url.template"}

// spanLabel returns what to call a span.
func spanLabel(f *catalog.SpanFields) string {
	if f.Request {
		return f.RequestName()
	}
	label := f.Name
	for _, a := range catalog.ParseAttributes(f.Attributes) {
		for _, key := range labelKeys {
			if string(a.Key) == key && !strings.Contains(label, a.Value.AsString()) {
				label += " " + a.Value.AsString()
			}
		}
	}
	return label
}

// isCall reports whether a span is that of a call of another service.
func isCall(f *catalog.SpanFields) bool {
	return f.Kind == trace.SpanKindClient.String() || f.Kind == trace.SpanKindProducer.String()
}
