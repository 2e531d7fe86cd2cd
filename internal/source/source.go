// Package source opens what the command is given as a recording: a file, a directory,
// standard input or a URL.
package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/format"
)

// A Source is one recording, in any number of parts.
type Source struct {
	// Progress, if not nil, is told now and then how many bytes have been read. total is 0 if
	// unknown, and done is -1 at the end.
	Progress func(done, total int64)
	// OnRun, if not nil, is called before the first event of each recorder.
	OnRun func(*format.Info)
	// Runs has one entry for each recorder whose events Each has read, with the whole window.
	Runs []format.Info

	parts []part
	files []fs.FileInfo
	total int64
	spool string
}

type part struct {
	name string
	open func() (io.ReadCloser, error)
}

// Once returns a source that can be read once, or any number of times after Keep.
func Once(name string, open func() (io.ReadCloser, error)) *Source {
	return &Source{parts: []part{{name, open}}}
}

// Stream is Once for a reader that is already open.
func Stream(name string, in io.Reader) *Source {
	return Once(name, func() (io.ReadCloser, error) { return io.NopCloser(in), nil })
}

// Bytes returns a source in memory.
func Bytes(name string, file []byte) *Source {
	s := Once(name, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file)), nil })
	s.total = int64(len(file))
	return s
}

// Path returns a file, or the files named *.fermata in a directory.
func Path(path string) (*Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	s := new(Source)
	if !info.IsDir() {
		s.add(path, info)
		return s, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	// A stream has all that a dump of the same time does, so dumps come last, to fill gaps.
	for _, dumps := range []bool{false, true} {
		for _, e := range entries {
			name := filepath.Join(path, e.Name())
			if info, err := os.Stat(name); err == nil && !info.IsDir() && strings.EqualFold(filepath.Ext(name), ".fermata") && strings.HasPrefix(e.Name(), "dump-") == dumps {
				s.add(name, info)
			}
		}
	}
	if len(s.parts) == 0 {
		return nil, fmt.Errorf("%s: the directory has no file named *.fermata", path)
	}
	return s, nil
}

func (s *Source) add(path string, info fs.FileInfo) {
	s.parts = append(s.parts, part{path, func() (io.ReadCloser, error) { return os.Open(path) }})
	if s.files = append(s.files, info); info.Mode().IsRegular() {
		s.total += info.Size()
	}
}

// Reads reports whether file is part of the source.
func (s *Source) Reads(file fs.FileInfo) bool {
	return slices.ContainsFunc(s.files, func(own fs.FileInfo) bool { return os.SameFile(own, file) })
}

// Keep makes a source that can be read only once, such as a pipe, readable again.
func (s *Source) Keep() error {
	if s.total > 0 || len(s.parts) != 1 {
		return nil
	}
	in, err := s.parts[0].open()
	if err != nil {
		return err
	}
	defer in.Close()
	f, err := os.CreateTemp("", "fermata")
	if err != nil {
		return err
	}
	s.spool = f.Name()
	s.parts[0].open = func() (io.ReadCloser, error) { return os.Open(s.spool) }
	s.total, err = io.Copy(f, in)
	return errors.Join(err, f.Close())
}

// Close removes what Keep made.
func (s *Source) Close() error {
	if s.spool == "" {
		return nil
	}
	return os.Remove(s.spool)
}

// Start returns when the first recorder's window begins. It is known once OnRun has been called.
func (s *Source) Start() time.Time { return s.Runs[0].From }

type window struct {
	id       string
	from, to int64
}

// Each passes on every event once, until yield returns false. After an error that is
// [format.ErrIncomplete], it has passed on all that is whole.
func (s *Source) Each(ctx context.Context, yield func(event.Record) bool) error {
	var covered, overlaps []window // by earlier parts, which dumps of one recorder repeat
	var done int64
	var incomplete error
	current, more := "", true
	if s.Runs = nil; s.Progress != nil {
		defer s.Progress(-1, 0)
	}
	reader := format.Reader{}
	for _, p := range s.parts {
		var own []window
		reader.OnChunk = func(info *format.Info) bool {
			w := window{info.ID, info.From.UnixNano(), info.To.UnixNano()}
			if last := len(own) - 1; last >= 0 && own[last].id == w.id && w.from <= own[last].to {
				own[last].to = w.to
			} else {
				own = append(own, w)
			}
			overlaps = slices.DeleteFunc(append(overlaps[:0], covered...), func(c window) bool { return c.id != w.id || c.to <= w.from })
			if s.note(info); info.ID != current && s.OnRun != nil {
				s.OnRun(info)
			}
			current = info.ID
			if s.Progress != nil {
				s.Progress(done, s.total)
			}
			return ctx.Err() == nil
		}
		err := p.read(&reader, &done, func(r event.Record) bool {
			for _, c := range overlaps {
				if _, end := r.UnixNano(); c.from <= end && end <= c.to {
					return true
				}
			}
			more = yield(r)
			return more
		})
		covered = append(covered, own...)
		switch {
		case ctx.Err() != nil || !more:
			return ctx.Err()
		case err != nil && len(s.parts) > 1 && !errors.Is(err, format.ErrIncomplete):
			err = fmt.Errorf("%w: %w", format.ErrIncomplete, err) // one bad file does not spoil a directory
		case err != nil && !errors.Is(err, format.ErrIncomplete):
			return fmt.Errorf("%s: %w", p.name, err)
		}
		if err != nil && incomplete == nil {
			incomplete = fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return incomplete
}

func (p part) read(reader *format.Reader, done *int64, yield func(event.Record) bool) error {
	in, err := p.open()
	if err != nil {
		return err
	}
	defer in.Close()
	return reader.Read(counter{in, done}, yield)
}

func (s *Source) note(info *format.Info) {
	i := slices.IndexFunc(s.Runs, func(run format.Info) bool { return run.ID == info.ID })
	if i < 0 {
		s.Runs = append(s.Runs, *info)
		return
	}
	run, earlier := *info, s.Runs[i]
	if earlier.From.Before(run.From) {
		run.From, run.Evicted = earlier.From, earlier.Evicted
	}
	if earlier.To.After(run.To) {
		run.To = earlier.To
	}
	s.Runs[i] = run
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
