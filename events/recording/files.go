package recording

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"time"
)

// A shelf is the files of one kind in a directory. Their names sort by age, and no
// file with another name is ever touched.
type shelf struct {
	recorder  *Recorder
	dir, kind string
	failing   bool
	lastError atomic.Pointer[error]
}

var ownName = regexp.MustCompile(`^(stream|dump)-\d{8}T\d{6}\.\d{9}Z-\d+\.fermata$`)

func (s *shelf) create() (*os.File, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	for at := time.Now().UTC(); ; at = at.Add(1) {
		name := fmt.Sprintf("%s-%s-%d.fermata", s.kind, at.Format("20060102T150405.000000000Z"), os.Getpid())
		f, err := os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrExist) {
			return f, err
		}
	}
}

// prune deletes the oldest files until those left are within both bounds.
func (s *shelf) prune(files int, bytes int64) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range slices.Backward(entries) {
		info, statErr := entry.Info()
		if match := ownName.FindStringSubmatch(entry.Name()); match == nil || match[1] != s.kind || statErr != nil {
			continue
		}
		if files, bytes = files-1, bytes-info.Size(); files < 0 || bytes < 0 {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}

// note counts a failure, and logs the first of each run of them.
func (s *shelf) note(err error) {
	if err != nil {
		s.recorder.failures.Add(1)
		s.lastError.Store(new(fmt.Errorf("recording: %w", err)))
		if !s.failing {
			slog.Error("fermata: the recorder cannot write to disk; it goes on recording in memory, and keeps trying", "error", err)
		}
	}
	s.failing = err != nil
}

func (s *shelf) err() error {
	if err := s.lastError.Load(); err != nil {
		return *err
	}
	return nil
}
