package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is the longest chain of symbolic links that Linux follows.
const maxLinks = 40

// writeDirectly gives write a pipe or a device, which has no old content to keep.
func writeDirectly(path string, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return writeAndClose(f, write)
}

// writeFile gives write a temporary file, and makes that the content of the regular file
// that path leads to only if the result is usable. Existing is nil if there is none yet.
//
// Renaming is preferred, since nobody then sees half a file. It would leave the old content
// under a file's other hard links and descriptors, so such a file is overwritten instead.
func writeFile(path string, existing fs.FileInfo, write func(io.Writer) error) error {
	temporary, target, err := createTemporary(path, existing)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Op, failed.Path = "open", path // and not a name that the user never gave
	}
	if err != nil {
		return err
	}
	err = writeAndClose(temporary, write)
	if !usable(err) {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	var placeErr error
	if target != "" {
		placeErr = os.Rename(temporary.Name(), target)
	}
	// A file that is mounted by itself, as in a container, cannot be renamed over.
	if target == "" || placeErr != nil && existing != nil {
		placeErr = overwrite(path, temporary.Name())
	}
	if placeErr != nil {
		return fmt.Errorf("%w; the output is in %s", placeErr, temporary.Name())
	}
	return err
}

// createTemporary returns a private file and the name to rename it to, which is "" if the
// existing file must be overwritten.
func createTemporary(path string, existing fs.FileInfo) (temporary *os.File, target string, err error) {
	const pattern = "fermata-*.part"
	target, err = followLinks(path)
	if err != nil {
		return nil, "", err
	}
	if existing == nil || !isDescriptor(target) && !hasOtherNames(existing) {
		temporary, err = os.CreateTemp(filepath.Dir(target), pattern)
		if existing == nil || !errors.Is(err, fs.ErrPermission) { // a file may be writable though its folder is not
			return temporary, target, err
		}
	}
	temporary, err = os.CreateTemp("", pattern)
	return temporary, "", err
}

// followLinks returns the name that path leads to. Unlike for [filepath.EvalSymlinks], that
// name need not exist. It stops at a descriptor, whose link is only a description.
func followLinks(path string) (string, error) {
	for range maxLinks + 1 {
		dir, name := filepath.Split(path) // not cleaned: ".." after a linked folder is its target's parent
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		next, err := os.Readlink(path)
		if isLink := err == nil; !isLink || isDescriptor(path) {
			return path, nil
		}
		path = next
		if !filepath.IsAbs(next) {
			path = dir + string(filepath.Separator) + next
		}
	}
	return "", &fs.PathError{Path: path, Err: errors.New("too many levels of symbolic links")}
}

// isDescriptor reports whether a path with no links among its folders names an open file.
func isDescriptor(path string) bool {
	dir := filepath.Dir(path)
	return dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/") && filepath.Base(dir) == "fd"
}

// overwrite moves the content of temporary into the file at path.
func overwrite(path, temporary string) error {
	from, err := os.Open(temporary)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_ = to.Chmod(0o600) // another user's file keeps the mode that its owner chose
	_, err = io.Copy(to, from)
	err = errors.Join(err, to.Close(), from.Close())
	if err != nil {
		return err
	}
	return os.Remove(temporary)
}

// writeAndClose returns the file's error if there is one, and else that of write.
func writeAndClose(f *os.File, write func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 64<<10)
	err := write(w)
	if fileErr := errors.Join(w.Flush(), f.Close()); fileErr != nil {
		return fileErr
	}
	return err
}
