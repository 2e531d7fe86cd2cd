package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

// A reading is one call of Each.
type reading struct {
	*Source
	ctx         context.Context
	yield       func(event.Record) bool
	stopped     bool // yield has returned false
	reader      format.Reader
	done, total int64 // bytes

	current *run
	inDump  bool
}

// Each passes on every event once, until yield returns false. After an error that is
// [format.ErrIncomplete], it has passed on all that is whole.
func (s *Source) Each(ctx context.Context, yield func(event.Record) bool) error {
	if err := s.openStreams(len(s.inputs) > 1); err != nil {
		return err
	}
	if s.sections == nil {
		s.sections = s.order()
	}
	s.Runs, s.Recovered, s.runs = nil, 0, map[string]*run{}
	r := &reading{Source: s, ctx: ctx, yield: yield}
	r.reader.OnChunk, r.reader.OnGoTrace = r.beginChunk, s.OnGoTrace
	for _, section := range s.sections {
		r.total += section.Size
		if id := section.Info.ID; id != "" && id != s.sections[len(s.sections)-1].Info.ID {
			r.reader.SeveralRuns = true
		}
	}
	if s.Progress != nil {
		defer s.Progress(-1, 0)
	}
	defer r.finishRuns()
	return r.readSections()
}

func (r *reading) readSections() error {
	var first error
	for _, section := range r.sections {
		err := r.read(section)
		if r.ctx.Err() != nil || r.stopped {
			return r.ctx.Err()
		}
		if err != nil && !errors.Is(err, format.ErrIncomplete) && !section.input.optional {
			return fmt.Errorf("%s: %w", section.input.name, err)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", section.input.name, err)
		}
	}
	if first != nil && len(r.Runs) > 0 && !errors.Is(first, format.ErrIncomplete) {
		return fmt.Errorf("%w: %w", format.ErrIncomplete, first)
	}
	return first
}

func (r *reading) read(s section) error {
	if s.input.err != nil {
		return s.input.err
	}
	if s.input.content != nil {
		return r.reader.ReadSection(counter{io.NewSectionReader(s.input.content, s.Offset, s.Size), &r.done}, s.Offset, r.add)
	}
	return r.reader.Read(counter{s.input.stream, &r.done}, r.add)
}

func (r *reading) beginChunk(info *format.Info) bool {
	previous := r.current
	r.Run, r.current, r.inDump = info.ID, r.runs[info.ID], !info.Streamed
	r.Chunk = info
	if r.current == nil {
		r.current = &run{index: len(r.Runs)}
		r.runs[info.ID] = r.current
		r.Runs = append(r.Runs, *info)
	}
	r.current.add(info)
	if r.current != previous && r.OnRun != nil {
		r.OnRun(info)
	}
	if r.Progress != nil {
		r.Progress(r.done, r.total)
	}
	return r.ctx.Err() == nil
}

func (r *reading) add(record event.Record) bool {
	if _, end := record.UnixNano(); r.inDump && r.current.streamFrom < end && end <= r.current.streamTo {
		r.Recovered++
	}
	r.EventID = r.reader.ID
	r.stopped = !r.yield(record)
	return !r.stopped
}

func (r *reading) finishRuns() {
	for _, run := range r.runs {
		r.Runs[run.index] = run.info()
	}
}

// Start returns when the earliest recorder's window begins. It is known once OnRun has been called.
func (s *Source) Start() time.Time {
	start := s.Runs[0].From
	for _, section := range s.sections {
		if from := section.Info.From; !from.IsZero() && from.Before(start) {
			start = from
		}
	}
	return start
}

type counter struct {
	io.Reader
	n *int64
}

func (c counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	*c.n += int64(n)
	return n, err
}
