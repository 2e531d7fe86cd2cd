package token

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// dirPattern is the name of a user's private directory, given the user's id.
	dirPattern = "fermata-%d"
	// maxFileSize bounds what is read of a token's file.
	maxFileSize = 4 << 10
)

// currentUser returns the id of the process's user, or 0 on a system that has no such ids.
func currentUser() int { return max(os.Geteuid(), 0) }

// files returns the paths that a user's token may have, the preferred one first.
func files(user int) (paths []string) {
	parents := usualPlaces()
	if dir := strings.TrimSpace(os.Getenv(DirVariable)); dir != "" {
		parents = []string{dir}
	}
	for _, parent := range parents {
		path, err := filepath.Abs(filepath.Join(parent, fmt.Sprintf(dirPattern, user), "token"))
		if err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// Source returns a function that gives a service its token. It looks at the environment now. The
// function reads the file on each call and makes it if need be, so the command and the service
// still agree after the file has been removed, whether to revoke the token or by a cleaner of /tmp.
func Source() func() (Token, error) {
	t, set, err := FromEnvironment()
	if set {
		return func() (Token, error) { return t, err }
	}
	paths := files(currentUser())
	return func() (Token, error) { return readOrCreateFirst(paths) }
}

func readOrCreateFirst(paths []string) (Token, error) {
	var reasons []string
	for _, path := range paths {
		t, err := readOrCreate(path)
		if err == nil {
			return t, nil
		}
		reasons = append(reasons, err.Error())
	}
	return Token{}, fmt.Errorf("no private file can hold a token (%s); set %s in the service's environment", strings.Join(reasons, "; "), Variable)
}

func readOrCreate(path string) (Token, error) {
	t, err := read(path, currentUser())
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	if err := create(path); err != nil {
		return Token{}, err
	}
	return read(path, currentUser())
}

// create puts a random token at path, unless another process does so first. The file gets its
// name only when it is whole, and a link, unlike a rename, never replaces the other's file.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := checkDir(dir, currentUser()); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, rand.Text())
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// FromFile returns the token in the file that a service says it uses. Anyone may claim to be a
// service, so a path that is not one of a token's places is not opened.
func FromFile(path string) (Token, error) {
	var user int
	_, err := fmt.Sscanf(filepath.Base(filepath.Dir(path)), dirPattern, &user)
	if err != nil || !slices.Contains(files(user), path) {
		return Token{}, fmt.Errorf("%q is not a usual place for a token, nor in %s", path, DirVariable)
	}
	return read(path, user)
}

// read returns the token at path, if nobody but user can have written or read it.
func read(path string, user int) (Token, error) {
	if err := checkDir(filepath.Dir(path), user); err != nil {
		return Token{}, err
	}
	f, err := os.OpenFile(path, openFlags, 0)
	if err != nil {
		return Token{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Token{}, err
	}
	if !info.Mode().IsRegular() {
		return Token{}, fmt.Errorf("%s is not a regular file", path)
	}
	if err := checkPrivate(path, info, user); err != nil {
		return Token{}, err
	}
	content, err := io.ReadAll(io.LimitReader(f, maxFileSize))
	if err != nil {
		return Token{}, err
	}
	secret := strings.TrimSpace(string(content))
	if len(secret) < minLength {
		return Token{}, fmt.Errorf("%s holds fewer than %d characters", path, minLength)
	}
	return Token{secret: secret, File: path, Owner: user}, nil
}

func checkDir(dir string, user int) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is a link or a file, not a directory", dir)
	}
	return checkPrivate(dir, info, user)
}
