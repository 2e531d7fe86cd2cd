package recording

import (
	"io"
	"iter"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/event/public"
)

// The errors that [Read] can end with, beside those of its reader.
var (
	// ErrNotRecording is for an empty file, or one of another kind.
	ErrNotRecording = errNotRecording
	// ErrNewer is for a recording in a format that this release does not know.
	ErrNewer = errNewer
	// ErrIncomplete is for one that is cut or damaged, or whose writer has not finished it.
	ErrIncomplete = errIncomplete
)

// These keep an internal package's name out of the documentation above.
var errNotRecording, errNewer, errIncomplete = format.ErrNotRecording, format.ErrNewer, format.ErrIncomplete

// Read yields the events of a recording, or of several that follow each other, in about the
// order they ended. An event that is in several comes once. It streams, in bounded memory. If anything is wrong it yields the events
// of every chunk that is whole, and then one error.
func Read(r io.Reader) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		if err := new(format.Reader).Read(r, func(record event.Record) bool { return yield(public.Event(record), nil) }); err != nil {
			yield(events.Event{}, err)
		}
	}
}

// Info says who wrote a recording, and what it covers.
type Info struct {
	ID         string `json:"id"` // of the recorder: its dumps and files share it
	Program    string `json:"program"`
	Host       string `json:"host"`
	PID        int    `json:"pid"`
	Go         string `json:"go"` // version, system and architecture
	Processors int    `json:"processors"`
	Clock      string `json:"clock"`
	Settings   string `json:"settings"`

	// Resource is the attributes of the service's OpenTelemetry resource, if the recorder was given them.
	Resource map[string]string `json:"resource,omitempty"`

	// Module is the path of the program's main module.
	Module string `json:"module,omitempty"`

	// GoTrace is "on" if the recorder ran Go's execution tracer. If it was asked to and could not, it is the reason.
	GoTrace string `json:"go_trace,omitempty"`

	// Thresholds has an entry for each built-in event that was on.
	Thresholds map[string]time.Duration `json:"thresholds_ns"`

	// Events that ended from From to To are covered.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`

	// Streamed is set in the files of [WithDir], and not in dumps.
	Streamed bool `json:"streamed,omitempty"`

	// Evicted has an entry for each class of event whose oldest made room for newer
	// ones, such as "user" or "safepoint". The class is whole after that time.
	Evicted map[string]time.Time `json:"evicted,omitempty"`
}

// ReadInfo reads the start of a dump.
func ReadInfo(r io.Reader) (Info, error) {
	info, err := format.ReadInfo(r)
	return Info(info), err
}
