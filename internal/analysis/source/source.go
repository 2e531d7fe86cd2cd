// Package source opens what the command is given as recordings: files, directories, standard
// input and downloads. However many there are, they are read as one.
package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/event/gotrace"
)

// A Source is the events of any number of inputs. The zero Source has none. It must be closed.
type Source struct {
	// Identify, if not nil, says what a file that is no recording seems to be, or returns "".
	Identify func(head []byte) string
	// Progress, if not nil, is told now and then how many bytes have been read. total is 0 if
	// unknown, and done is -1 at the end.
	Progress func(done, total int64)
	// OnRun, if not nil, is called before the first event of each recorder.
	OnRun func(*format.Info)

	// OnGoTrace, if not nil, is called with each piece of Go's trace that a recording has.
	OnGoTrace func(format.TracePiece)
	// AllowGoTraces lets plain Go traces be among the inputs, for a caller of TakeGoTraces.
	AllowGoTraces bool

	// Run is the id of the recorder whose events Each is passing on.
	Run string
	// Chunk describes the chunk whose events Each is passing on, and EventID is the id of the
	// event, which is zero in version 1 of the format.
	Chunk   *format.Info
	EventID event.ID
	// Runs has one entry for each recorder whose events Each has read, with the whole window.
	Runs []format.Info
	// Recovered counts the events that Each found only in a dump, though a stream covers their time.
	Recovered int64

	runs     map[string]*run // by id: what the latest Each has read
	inputs   []*input
	sections []section // made by the first Each that can
	cleanups []func() error
}

// An input is a file, or a stream that can be read once.
type input struct {
	name     string
	optional bool // it was found in a directory, which one bad file does not spoil
	file     fs.FileInfo
	err      error // why it cannot be read

	// One of these is set, unless err is.
	content *io.SectionReader
	open    func() (io.ReadCloser, error)
	stream  io.Reader // what open returned
}

// AddStream adds an input that can be read once, or any number of times after Keep.
func (s *Source) AddStream(name string, open func() (io.ReadCloser, error)) {
	s.inputs = append(s.inputs, &input{name: name, open: open})
}

// Stream returns a source of a reader that is already open.
func Stream(name string, in io.Reader) *Source {
	s := new(Source)
	s.AddStream(name, func() (io.ReadCloser, error) { return io.NopCloser(in), nil })
	return s
}

// Bytes returns a source in memory.
func Bytes(name string, file []byte) *Source {
	return &Source{inputs: []*input{{name: name, content: io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))}}}
}

// Path returns a source of one file or directory.
func Path(path string) (*Source, error) {
	s := new(Source)
	return s, s.AddPath(path)
}

// AddPath adds a file, or the files named *.fermata in a directory. They are opened now and read up
// to their present size, so a running recorder cannot change them between two readings.
func (s *Source) AddPath(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return s.addFile(path, info, false)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	before := len(s.inputs)
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() || !strings.EqualFold(filepath.Ext(name), ".fermata") {
			continue
		}
		if err := s.addFile(name, info, true); err != nil && !errors.Is(err, fs.ErrNotExist) { // rotation may have just deleted it
			s.inputs = append(s.inputs, &input{name: name, optional: true, err: err})
		}
	}
	if len(s.inputs) == before {
		return fmt.Errorf("%s: the directory has no file named *.fermata", path)
	}
	return nil
}

func (s *Source) addFile(path string, info fs.FileInfo, optional bool) error {
	in := &input{name: path, optional: optional, file: info}
	if info.Mode().IsRegular() {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, f.Close)
		in.content = io.NewSectionReader(f, 0, info.Size())
	} else {
		in.open = func() (io.ReadCloser, error) { return os.Open(path) }
	}
	s.inputs = append(s.inputs, in)
	return nil
}

// Reads reports whether file is part of the source.
func (s *Source) Reads(file fs.FileInfo) bool {
	return slices.ContainsFunc(s.inputs, func(in *input) bool { return in.file != nil && os.SameFile(in.file, file) })
}

// Keep copies the inputs that can be read only once, such as pipes, so that they can be read again.
func (s *Source) Keep() error { return s.openStreams(true) }

// openStreams copies each stream, unless it need not be kept and can be read as it comes.
func (s *Source) openStreams(keep bool) error {
	for _, in := range s.inputs {
		if in.open == nil {
			continue
		}
		if err := s.openStream(in, keep); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
	}
	return nil
}

func (s *Source) openStream(in *input, keep bool) error {
	stream, err := in.open()
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, stream.Close)
	buffered := bufio.NewReaderSize(stream, headSize)
	head, err := buffered.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if s.AllowGoTraces && gotrace.Resembles(head) {
		in.open = nil
		return s.spool(in, buffered, func(all io.Reader) error {
			_, err := io.Copy(io.Discard, all)
			return err
		})
	}
	if err := s.checkKind(head); err != nil {
		return err
	}
	in.open = nil
	if keep || format.NeedsOrder(head) {
		return s.spool(in, buffered, format.Skim) // which ends a stream that is no recording, before it fills the disk
	}
	in.stream = buffered
	return nil
}

// spool copies as much of a stream as read takes.
func (s *Source) spool(in *input, stream io.Reader, read func(io.Reader) error) error {
	f, err := os.CreateTemp("", "fermata")
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, f.Close)
	// Where an open file can be removed, not even a kill leaves the copy behind.
	if os.Remove(f.Name()) != nil {
		s.cleanups = append(s.cleanups, func() error { return os.Remove(f.Name()) })
	}
	if err := read(io.TeeReader(stream, f)); err != nil && !errors.Is(err, format.ErrIncomplete) {
		return err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	in.content = io.NewSectionReader(f, 0, size)
	return err
}

// headSize is enough to tell any common kind of file.
const headSize = 4 << 10

// checkKind fails if head is the start of a known kind of file that is no recording.
func (s *Source) checkKind(head []byte) error {
	if s.Identify != nil && !format.Resembles(head) {
		if kind := s.Identify(head); kind != "" {
			return fmt.Errorf("%w: it seems to be %s", format.ErrNotRecording, kind)
		}
	}
	return nil
}

// Close closes the files, and removes what Keep made.
func (s *Source) Close() error {
	var errs []error
	for _, cleanup := range s.cleanups {
		errs = append(errs, cleanup())
	}
	s.cleanups = nil
	return errors.Join(errs...)
}
