package recording

import (
	"cmp"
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

// A fileSet is the files of one kind in a directory. Any number of recorders, in any number of
// processes, may share one: each locks the files that it has open, and none deletes a locked file.
// No file with another name is ever touched.
type fileSet struct {
	recorder  *Recorder
	dir, kind string
	unsynced  []string // the latest files that were created or written since the last sync
	failing   bool
	lastError atomic.Pointer[error]
}

var ownName = regexp.MustCompile(`^(stream|dump)-\d{8}T\d{6}\.\d{9}Z-\d+\.fermata$`)

// create returns a new file, which is locked until it is closed.
func (s *fileSet) create() (*os.File, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	for at := time.Now().UTC(); ; at = at.Add(1) {
		name := fmt.Sprintf("%s-%s-%d.fermata", s.kind, at.Format("20060102T150405.000000000Z"), os.Getpid())
		f, err := os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			markInUse(f)
			s.noteWritten(f)
		}
		if !errors.Is(err, fs.ErrExist) {
			return f, err
		}
	}
}

// maxUnsynced is more files than a set keeps.
const maxUnsynced = 16

func (s *fileSet) noteWritten(f *os.File) {
	if !slices.Contains(s.unsynced, f.Name()) {
		s.unsynced = append(s.unsynced[max(len(s.unsynced)-maxUnsynced, 0):], f.Name())
	}
}

// sync makes what has been written outlast a crash of the machine. It is not done as files are
// finished, because a stream would fall behind while it waited.
func (s *fileSet) sync() error {
	if len(s.unsynced) == 0 {
		return nil
	}
	var errs []error
	for _, path := range s.unsynced {
		if err := syncPath(path, os.O_WRONLY); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	s.unsynced = nil
	_ = syncPath(s.dir, os.O_RDONLY) // not every system can sync a directory
	return errors.Join(errs...)
}

func syncPath(path string, mode int) error {
	f, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// prune deletes the files that were written longest ago, until those left are within both bounds.
// It reports false if the files that are in use keep it from that.
func (s *fileSet) prune(files int, bytes int64) (within bool, err error) {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	var own []fs.FileInfo
	for _, entry := range entries {
		if match := ownName.FindStringSubmatch(entry.Name()); match == nil || match[1] != s.kind {
			continue
		}
		if info, err := entry.Info(); err == nil { // else another recorder has just deleted it
			own = append(own, info)
			files, bytes = files-1, bytes-info.Size()
		}
	}
	slices.SortFunc(own, func(a, b fs.FileInfo) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(a.Name(), b.Name()))
	})
	for _, info := range own {
		if files >= 0 && bytes >= 0 {
			break
		}
		switch removeErr := removeUnlessInUse(filepath.Join(s.dir, info.Name())); {
		case removeErr == nil, errors.Is(removeErr, fs.ErrNotExist), errors.Is(removeErr, fs.ErrPermission): // another user's files are not this set's
			files, bytes = files+1, bytes+info.Size()
		case !errors.Is(removeErr, errInUse):
			err = errors.Join(err, removeErr)
		}
	}
	return files >= 0 && bytes >= 0, err
}

var errInUse = errors.New("a recorder is writing the file")

// note counts a failure, and logs the first of each run of them.
func (s *fileSet) note(err error) {
	if err != nil {
		s.recorder.failures.Add(1)
		s.lastError.Store(new(fmt.Errorf("recording: %w", err)))
		if !s.failing {
			slog.Error("fermata: the recorder cannot write to disk; it goes on recording in memory, and keeps trying", "error", err)
		}
	}
	s.failing = err != nil
}

func (s *fileSet) err() error {
	if err := s.lastError.Load(); err != nil {
		return *err
	}
	return nil
}
