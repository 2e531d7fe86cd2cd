package analysis

import (
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/settings"
)

// A Moment is a time, or an offset from a recording's start. The zero Moment is not set.
type Moment struct {
	text   string
	time   time.Time
	offset time.Duration
}

// UnmarshalText reads an RFC 3339 time, or a duration.
func (m *Moment) UnmarshalText(text []byte) (err error) {
	s := strings.TrimSpace(string(text))
	*m = Moment{text: s}
	m.offset, err = settings.ParseDuration(strings.ToLower(strings.TrimPrefix(s, "+")))
	if err == nil {
		return nil
	}
	m.time, err = time.Parse(time.RFC3339Nano, strings.ToUpper(strings.Replace(s, " ", "T", 1)))
	if err != nil {
		return errors.New("give a time with its zone, such as 2027-01-02T15:04:05Z, or one since the recording's start, such as 1.5s")
	}
	return nil
}

// MarshalText returns the text that was read.
func (m Moment) MarshalText() ([]byte, error) { return []byte(m.text), nil }

// in returns the moment in Unix nanoseconds, or unset if it is not set.
func (m *Moment) in(src *source.Source, unset int64) int64 {
	t := m.time
	if m.text == "" {
		return unset
	} else if t.IsZero() {
		t = src.Start().Add(m.offset)
	}
	return int64(t.Sub(time.Unix(0, 0))) // which saturates, where UnixNano would wrap
}

// A Window is a stretch of a recording. The zero Window is all of it.
type Window struct {
	From, To Moment

	known    bool
	from, to int64
}

// bounds returns the window in Unix nanoseconds.
func (w *Window) bounds(src *source.Source) (from, to int64) {
	if !w.known {
		w.known, w.from, w.to = true, w.From.in(src, -1<<63), w.To.in(src, 1<<63-1)
	}
	return w.from, w.to
}

// Overlaps reports whether an interval of Unix nanoseconds touches the window.
func (w *Window) Overlaps(src *source.Source, start, end int64) bool {
	from, to := w.bounds(src)
	return end >= from && start <= to
}

// A TraceID can be read from a trace's id, or from a whole traceparent header.
type TraceID trace.TraceID

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *TraceID) UnmarshalText(text []byte) error {
	s := strings.Trim(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(text))), "traceparent:"), " \t\"'")
	if parts := strings.Split(s, "-"); len(parts) >= 4 && len(parts[0]) == 2 {
		s = parts[1]
	}
	id, err := trace.TraceIDFromHex(s)
	if err != nil {
		return errors.New("give a trace id of 32 hexadecimal digits, not all zero, or a traceparent")
	}
	*t = TraceID(id)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (t TraceID) MarshalText() ([]byte, error) {
	if t == (TraceID{}) {
		return nil, nil
	}
	return []byte(trace.TraceID(t).String()), nil
}

// A Filter chooses events. The zero Filter chooses all.
type Filter struct {
	Window
	Events      *settings.Settings
	MinDuration time.Duration
	Trace       TraceID

	types perType[event.Setting]
	names []string
}

// Keeps reports whether r, which came from src, passes.
func (f *Filter) Keeps(src *source.Source, r event.Record) bool {
	if f.Events != nil {
		if f.types.choose == nil {
			f.types.choose = func(s *event.Schema) event.Setting {
				f.names = append(f.names, s.Name)
				return f.Events.Select(s.Name, event.Setting{})
			}
		}
		if setting := f.types.of(r); !setting.On || r.Duration() < setting.Threshold {
			return false
		}
	}
	start, end := r.UnixNano()
	return r.Duration() >= f.MinDuration && f.Overlaps(src, start, end) && (f.Trace == TraceID{} || f.Trace == r.TraceID())
}

// Check reports the patterns that matched no type among the events so far.
func (f *Filter) Check() error {
	if f.Events == nil {
		return nil
	}
	return f.Events.CheckAgainst(f.names)
}
