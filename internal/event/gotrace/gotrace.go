// Package gotrace cuts Go's execution trace into its generations, without reading their events.
//
// The runtime starts a generation about once a second. Each has its own tables and the state of every
// goroutine, so the header and any generations that follow each other are a trace that Go's tools read.
package gotrace

import (
	"bytes"
	"encoding/binary"
	"time"
)

// HeaderSize is the length of the text that a trace begins with, such as "go 1.26 trace\x00\x00\x00".
const HeaderSize = 16

// Resembles reports whether head is the start of a trace.
func Resembles(head []byte) bool {
	return len(head) >= HeaderSize && bytes.HasPrefix(head, []byte("go 1.")) && bytes.Contains(head[:HeaderSize], []byte(" trace\x00"))
}

// The bytes that frame a trace, from Go 1.26 on.
const (
	eventBatch        = 1
	frequency         = 8
	experimentalBatch = 49
	syncBatch         = 50
	clockSnapshot     = 51
	endOfGeneration   = 52
)

// An Ending is given a trace, as an io.Writer, and remembers how that ends.
type Ending struct {
	header []byte
	last   byte
}

func (e *Ending) Write(p []byte) (int, error) {
	if len(p) > 0 {
		e.header, e.last = append(e.header, p[:min(len(p), HeaderSize-len(e.header))]...), p[len(p)-1]
	}
	return len(p), nil
}

// IsCut reports whether the trace lacks the mark with which a generation ends, from Go 1.26 on.
// Go's reader misses that if it has no events of that generation.
func (e *Ending) IsCut() bool { return string(e.header) >= "go 1.26" && e.last != endOfGeneration }

// A Generation says which part of which trace some bytes are.
type Generation struct {
	Header string    `json:"header"`
	Number uint64    `json:"generation"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
}

// A Splitter is given a trace, as an io.Writer.
type Splitter struct {
	// Found is called with each generation. data is valid only during the call.
	Found func(g Generation, data []byte)

	current Generation
	data    []byte
	framed  int  // how many bytes of data are whole batches
	lost    bool // the framing is of a later Go

	// The current generation's clock.
	perSecond, first, last uint64
}

func (s *Splitter) Write(p []byte) (int, error) {
	s.data = append(s.data, p...)
	if s.current.Header == "" {
		if len(s.data) < HeaderSize {
			return len(p), nil
		}
		s.current.Header, s.data = string(s.data[:HeaderSize]), s.data[HeaderSize:]
	}
	for more := true; more && !s.lost && s.framed < len(s.data); {
		switch s.data[s.framed] {
		case endOfGeneration:
			s.finishGeneration()
		case eventBatch:
			more = s.readBatch(s.framed + 1)
		case experimentalBatch:
			more = s.readBatch(s.framed + 2)
		default:
			s.lost = true
		}
	}
	return len(p), nil
}

// numbers reads uvarints from data, and reports false if not all are there.
func numbers(data []byte, values ...*uint64) (rest []byte, ok bool) {
	for _, v := range values {
		var n int
		*v, n = binary.Uvarint(data)
		if n <= 0 {
			return nil, false
		}
		data = data[n:]
	}
	return data, true
}

// readBatch reads the batch whose numbers begin at an offset, and reports false if it is not yet whole.
func (s *Splitter) readBatch(at int) bool {
	var generation, thread, ticks, size uint64
	rest, ok := numbers(s.data[min(at, len(s.data)):], &generation, &thread, &ticks, &size)
	if !ok || size > uint64(len(rest)) {
		return false
	}
	s.framed = len(s.data) - len(rest) + int(size)
	s.current.Number, s.last = generation, max(s.last, ticks)
	if body, ok := bytes.CutPrefix(rest[:size], []byte{syncBatch, frequency}); ok {
		body, _ = numbers(body, &s.perSecond)
		body, _ = bytes.CutPrefix(body, []byte{clockSnapshot})
		var delay, monotonic, seconds, nanoseconds uint64
		if _, ok := numbers(body, &delay, &monotonic, &seconds, &nanoseconds); ok {
			s.first, s.current.From = ticks+delay, time.Unix(int64(seconds), int64(nanoseconds)).UTC()
		}
	}
	return true
}

func (s *Splitter) finishGeneration() {
	if s.current.From.IsZero() || s.perSecond == 0 {
		s.lost = true
		return
	}
	// Its tables are its last batches, and are written just after its end.
	s.current.To = s.current.From.Add(time.Duration(float64(max(s.last, s.first)-s.first) / float64(s.perSecond) * float64(time.Second)))
	s.Found(s.current, s.data[:s.framed+1])
	s.data = s.data[:copy(s.data, s.data[s.framed+1:])]
	s.current, s.framed, s.last = Generation{Header: s.current.Header}, 0, 0
}

// Close passes on as one generation whatever could not be cut, which is known only to lie between
// from and to. A later release, or Go's own tools, may be able to read it.
func (s *Splitter) Close(from, to time.Time) {
	if len(s.data) > 0 {
		s.Found(Generation{s.current.Header, uint64(to.UnixNano()), from, to}, s.data)
	}
}
