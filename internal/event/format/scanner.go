package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

const bufferSize = 64 << 10

// A scanner finds the whole chunks in a stream, and remembers the first fault.
type scanner struct {
	in              *bufio.Reader
	skimming        bool             // no chunk is wanted
	onGoTrace       func(TracePiece) // may be nil
	start, offset   int64            // in the file, of which the stream may be a section
	expected        uint32           // the next chunk's sequence number
	ended           bool             // the latest chunk was a file's last
	found           bool             // anything has looked like a chunk
	faults, rereads int
	fault           string

	decompressions [2]decompression // used in turn
	turn           int
}

// A decompression decompresses one chunk on a goroutine of its own, while the one before is decoded.
type decompression struct {
	sync.WaitGroup
	at          int64 // in the stream
	version     uint16
	first       bool // in its file
	stored, raw []byte
}

// start leaves raw empty if stored does not come to size.
func (f *decompression) start(size int) {
	f.Go(func() {
		var err error
		f.raw, err = decompressor().DecodeAll(f.stored, slices.Grow(f.raw[:0], size))
		if err != nil || len(f.raw) != size {
			f.raw = nil
		}
	})
}

func (s *scanner) note(format string, args ...any) {
	s.faults++
	if s.faults == 1 {
		s.fault = fmt.Sprintf(format, args...)
	}
}

func (s *scanner) skip(n int) {
	n, _ = s.in.Discard(n) // never more than was peeked
	s.offset += int64(n)
}

// next starts on the next whole chunk, which is valid until the call after the next. At
// the end it returns nil, and an error if anything has been wrong.
func (s *scanner) next() (*decompression, error) {
	for {
		header, err := s.in.Peek(headerSize)
		if err != nil {
			return nil, s.end(header, err)
		}
		if !validHeader(header) {
			s.found = s.found || resemblesMagic(header)
			if !s.found && s.offset-s.start > maxPayload { // a damaged first chunk would have ended by now
				return nil, ErrNotRecording
			}
			if s.found {
				s.note("it is damaged at byte %d", s.offset)
			} else {
				s.note("it does not begin as one does: its start is missing, or it is inside a file of another kind")
			}
			s.resynchronize()
			continue
		}
		s.found = true
		if v := le.Uint16(header[versionAt:]); v > Version {
			return nil, fmt.Errorf("%w: version %d, where this release reads up to %d; upgrade Fermata", ErrNewer, v, Version)
		}
		if f, err := s.read([headerSize]byte(header)); f != nil || err != nil {
			return f, err
		}
	}
}

// resynchronize moves on to where a header may begin.
func (s *scanner) resynchronize() {
	s.skip(1)
	ahead, _ := s.in.Peek(s.in.Size()) // an error comes up again in next
	if i := bytes.Index(ahead, []byte(magic)); i >= 0 {
		s.skip(i)
	} else {
		s.skip(max(len(ahead)-len(magic), 0))
	}
}

// read starts on the payload after a good header, or returns nils if that is damaged or not wanted.
func (s *scanner) read(header [headerSize]byte) (*decompression, error) {
	at := s.offset
	s.skip(headerSize)
	raw, stored, sequence := le.Uint32(header[rawAt:]), le.Uint32(header[storedAt:]), le.Uint32(header[sequenceAt:])
	if raw > maxPayload || stored > maxPayload {
		s.note("the chunk at byte %d claims %d bytes, past the limit of %d", at, max(raw, stored), maxPayload)
		return nil, nil
	}
	if sequence != s.expected {
		s.note("chunks are missing before byte %d", at)
	}
	s.expected, s.ended = sequence+1, header[flagsAt]&flagLast != 0
	if s.ended {
		s.expected = 0
	}
	f := &s.decompressions[s.turn]
	f.at, f.stored = at, append(f.stored[:0], make([]byte, stored)...)
	f.version, f.first = le.Uint16(header[versionAt:]), sequence == 0
	n, err := io.ReadFull(s.in, f.stored)
	s.offset += int64(n)
	if err != nil {
		s.ended = false
		return nil, s.end(nil, err)
	}
	if checksum(f.stored) == le.Uint32(header[payloadSumAt:]) {
		if header[contentAt] == contentGoTrace && s.onGoTrace != nil {
			if piece, ok := readPiece(f.stored, int(raw)); ok {
				s.onGoTrace(piece)
			} else {
				s.note("the chunk at byte %d is damaged", at)
			}
		}
		if s.skimming || header[contentAt] != contentEvents {
			return nil, nil
		}
		f.start(int(raw))
		s.turn ^= 1
		return f, nil
	}
	s.note("the chunk at byte %d is damaged", at)
	// Bytes may have been lost from it, so the next header may begin among those just read.
	// Each look back adds a layer of buffer, so their number is bounded.
	s.rereads++
	if s.rereads <= maxRereads {
		s.offset -= int64(len(f.stored))
		s.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(bytes.Clone(f.stored)), s.in), s.in.Size())
	}
	return nil, nil
}

// end returns how the stream ended, with rest unread.
func (s *scanner) end(rest []byte, err error) error {
	size := s.offset + int64(len(rest))
	switch {
	case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case size == s.start:
		return fmt.Errorf("%w: it is empty", ErrNotRecording)
	case !s.found && !Resembles(rest):
		return ErrNotRecording
	case len(rest) > 0 || !s.ended:
		s.note("it stops short at byte %d: it was cut, or its writer was killed or is still running", size)
	}
	return s.incomplete()
}

func (s *scanner) incomplete() error {
	if s.faults > 0 {
		return fmt.Errorf("%w: %s", ErrIncomplete, s.fault)
	}
	return nil
}

// Resembles reports whether head, the start of a file, is that of a recording, even a damaged one.
func Resembles(head []byte) bool { return resemblesMagic(head) || bytes.HasPrefix([]byte(magic), head) }

// resemblesMagic tells a recording whose first bytes are damaged from another kind of file.
func resemblesMagic(b []byte) bool {
	return bytes.HasPrefix(b, []byte(magic[:3])) || len(b) >= len(magic) && string(b[4:len(magic)]) == magic[4:]
}
