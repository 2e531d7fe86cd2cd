package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/fermata-go/fermata/cmd/fermata/internal/render"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event/format"
)

// writeTo gives write what path leads to, or standard output if path is "" or "-". A file is
// private, as a recording is, and its old content stays until the new is finished.
func (a *app) writeTo(path string, src *source.Source, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		if isTerminal(a.stdout) {
			return usageError{errors.New("this output is not for a terminal; give -o FILE")}
		}
		return write(a.out)
	}
	existing, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return writeFile(path, nil, write)
	case err != nil:
		return err
	case src != nil && src.Reads(existing):
		return usageError{fmt.Errorf("%s is the recording itself; give -o another file", path)}
	case a.isStandardOutput(path): // opening it again would fail for a socket, and would undo ">>"
		return write(a.out)
	case !existing.Mode().IsRegular():
		return writeDirectly(path, write)
	}
	return writeFile(path, existing, write)
}

// isStandardOutput reports whether path is "-" or leads to standard output, as /dev/stdout does.
func (a *app) isStandardOutput(path string) bool {
	stdout, isFile := a.stdout.(*os.File)
	if !isFile || path == "-" {
		return path == "-"
	}
	own, ownErr := stdout.Stat()
	named, namedErr := os.Stat(path)
	return ownErr == nil && namedErr == nil && os.SameFile(own, named)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress shows how far a reading is, once that has taken a while.
func (a *app) progress() func(done, total int64) {
	next, shown := time.Now().Add(500*time.Millisecond), false
	return func(done, total int64) {
		switch {
		case done < 0 && shown:
			fmt.Fprint(a.stderr, "\r\x1b[K")
			shown = false
		case done < 0 || time.Now().Before(next):
		case total > 0:
			fmt.Fprintf(a.stderr, "\rreading: %d%%\x1b[K", 100*done/total)
			next, shown = time.Now().Add(100*time.Millisecond), true
		default:
			fmt.Fprintf(a.stderr, "\rreading: %d MB\x1b[K", done/1e6)
			next, shown = time.Now().Add(100*time.Millisecond), true
		}
	}
}

// usable reports whether a reading that ended with err has a result to show.
func usable(err error) bool { return err == nil || errors.Is(err, format.ErrIncomplete) }

// show prints the result of a reading that ended with err.
func show[T any](a *app, asJSON bool, result T, err error, asText func(io.Writer, T)) error {
	if !usable(err) {
		return err
	}
	if asJSON {
		return errors.Join(render.JSON(a.out, result), err)
	}
	asText(a.out, result)
	return err
}
