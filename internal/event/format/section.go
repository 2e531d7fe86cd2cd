package format

import (
	"bufio"
	"io"
)

// A Section is one file among several that were joined.
type Section struct {
	Offset, Size int64
	Info         Info // of its first chunk that is whole; zero if it has none
}

// Split finds the files that were joined to make in. It reads only their headers, and a chunk of each.
// After any damage the rest is one section, for a [Reader] to make what it can of.
func Split(in io.ReaderAt, size int64) []Section {
	sections := []Section{{}}
	var header [headerSize]byte
	for at := int64(0); at < size; at += headerSize + int64(le.Uint32(header[storedAt:])) {
		if _, err := in.ReadAt(header[:], at); err != nil || !validHeader(header[:]) {
			break
		}
		if at > 0 && le.Uint32(header[sequenceAt:]) == 0 {
			sections = append(sections, Section{Offset: at})
		}
	}
	for i, end := len(sections)-1, size; i >= 0; i-- {
		s := &sections[i]
		s.Size, end = end-s.Offset, s.Offset
		s.Info, _ = ReadInfo(io.NewSectionReader(in, s.Offset, s.Size)) // the error comes up again when it is read
	}
	return sections
}

// ReadInfo reads the start of a recording.
func ReadInfo(in io.Reader) (info Info, err error) {
	reader := Reader{OnChunk: func(first *Info) bool {
		info = *first
		return false
	}}
	err = reader.Read(in, nil)
	return info, err
}

// Skim reads to the end of a recording without decoding it, and returns what [Reader.Read] would of its chunks' framing.
func Skim(in io.Reader) error {
	s := &scanner{in: bufio.NewReaderSize(in, bufferSize), skimming: true}
	_, err := s.next()
	return err
}
