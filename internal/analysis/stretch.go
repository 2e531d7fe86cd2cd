package analysis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

// A Stretch is whole generations of one recorder's Go trace, in order and with no gap.
type Stretch []format.TracePiece

// From returns when the stretch begins.
func (s Stretch) From() time.Time { return s[0].From }

// To returns when the stretch ends.
func (s Stretch) To() time.Time { return s[len(s)-1].To }

type pieceKey struct {
	generation uint64
	offset     int
}

// stretchesOf puts the pieces of one recorder's trace in order, and leaves out a generation that is not whole.
func stretchesOf(pieces []format.TracePiece) (stretches []Stretch) {
	slices.SortFunc(pieces, func(a, b format.TracePiece) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Offset, b.Offset))
	})
	var last uint64
	for len(pieces) > 0 {
		n, bytes := 0, 0
		for ; n < len(pieces) && pieces[n].Number == pieces[0].Number; n++ {
			bytes += pieces[n].Length()
		}
		if bytes == pieces[0].Size {
			if len(stretches) == 0 || pieces[0].Number != last+1 {
				stretches = append(stretches, nil)
			}
			stretches[len(stretches)-1], last = append(stretches[len(stretches)-1], pieces[:n]...), pieces[0].Number
		}
		pieces = pieces[n:]
	}
	return stretches
}

// Reader returns the stretch as a trace that Go's tools read.
func (s Stretch) Reader() io.Reader { return &stretchReader{*bytes.NewReader([]byte(s[0].Header)), s} }

type stretchReader struct {
	current bytes.Reader
	rest    Stretch
}

func (r *stretchReader) Read(p []byte) (int, error) {
	if r.current.Len() == 0 && len(r.rest) > 0 {
		data, err := r.rest[0].Bytes()
		if err != nil {
			return 0, err
		}
		r.current.Reset(data)
		r.rest = r.rest[1:]
	}
	return r.current.Read(p)
}

// FindStretches returns the stretches of Go's trace that overlap a window, the latest last. With a
// trace id, they are those around that trace's events. src must be kept.
func FindStretches(ctx context.Context, src *source.Source, window Window, id TraceID) (stretches []Stretch, err error) {
	around := map[string]*subject{} // by run
	err = src.Each(ctx, func(r event.Record) bool {
		if start, end := r.UnixNano(); id != (TraceID{}) && r.TraceID() == id {
			s := entry(around, src.Run, math.MaxInt, func(string) *subject { return &subject{start: start, end: end} })
			s.start, s.end = min(s.start, start), max(s.end, end)
		}
		return true
	})
	if err != nil && !errors.Is(err, format.ErrIncomplete) {
		return nil, err
	}
	from, to := window.bounds(src)
	byRun := map[string]map[pieceKey]format.TracePiece{}
	src.OnGoTrace = func(p format.TracePiece) {
		start, end, s := p.From.UnixNano(), p.To.UnixNano(), around[p.Recorder]
		if end < from || start > to || id != (TraceID{}) && (s == nil || !s.overlaps(start, end, generationTime)) {
			return
		}
		if byRun[p.Recorder] == nil {
			byRun[p.Recorder] = map[pieceKey]format.TracePiece{}
		}
		byRun[p.Recorder][pieceKey{p.Number, p.Offset}] = p.Keep()
	}
	defer func() { src.OnGoTrace = nil }()
	err = src.Each(ctx, func(event.Record) bool { return true })
	for _, pieces := range byRun {
		stretches = append(stretches, stretchesOf(slices.Collect(maps.Values(pieces)))...)
	}
	slices.SortFunc(stretches, func(a, b Stretch) int { return a.To().Compare(b.To()) })
	switch {
	case len(stretches) > 0 || err != nil && !errors.Is(err, format.ErrIncomplete):
		return stretches, err
	case id != (TraceID{}) && len(around) == 0:
		return nil, fmt.Errorf("the recording has no event of trace %x", id[:])
	case slices.ContainsFunc(src.Runs, func(run format.Info) bool { return run.GoTrace == format.GoTraceOn }):
		return nil, errors.New("the recording has no Go trace of that time; it has the last seconds before a dump, and the times around slow requests")
	}
	return nil, errors.New("the recording has no Go trace; fermata.Start records one, unless the process has a flight recorder of its own")
}
