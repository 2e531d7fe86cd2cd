package recording

import (
	"io"
	"iter"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

// The errors that [Read] can end with, beside those of its reader.
var (
	// ErrNotRecording is for an empty file, or one of another kind.
	ErrNotRecording = format.ErrNotRecording
	// ErrNewer is for a recording in a format that this release does not know.
	ErrNewer = format.ErrNewer
	// ErrIncomplete is for one that is cut or damaged, or whose writer has not finished it.
	ErrIncomplete = format.ErrIncomplete
)

// Read yields the events of a recording, or of several that follow each other, in about the
// order they ended. An event that is in several comes once. It streams, in bounded memory. If anything is wrong it yields the events
// of every chunk that is whole, and then one error.
func Read(r io.Reader) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		if err := new(format.Reader).Read(r, func(record event.Record) bool { return yield(events.Event(record), nil) }); err != nil {
			yield(events.Event{}, err)
		}
	}
}

// Info says who wrote a recording, and what it covers. Its fields are
//
//	ID, Program, Host, PID, Go, Processors, Clock   the recorder and its process
//	Settings, Thresholds                            what was on; thresholds of built-in events, by name
//	From, To                                        the window, by events' ends
//	Evicted                                         by class, the time before which the ring lost events
type Info format.Info

// ReadInfo reads the start of a dump.
func ReadInfo(r io.Reader) (Info, error) {
	info, err := format.ReadInfo(r)
	return Info(info), err
}
