package main

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/gabriel-vasile/mimetype"
)

var (
	goTrace  = regexp.MustCompile(`^go 1\.\d+ trace\x00`)
	archives = []string{".tar", ".zip", ".gz", ".zst", ".xz", ".bz2", ".7z", ".rar", ".lz"}
)

// identify says what kind of file begins with head, or returns "" if it cannot tell.
func identify(head []byte) string {
	kind := mimetype.Detect(head)
	switch {
	case goTrace.Match(head):
		return "a Go execution trace; open it with go tool trace"
	case bytes.HasPrefix(head, []byte("HTTP/")):
		return "an HTTP response with its headers; save only the body"
	case slices.Contains(archives, kind.Extension()):
		return "a " + kind.Extension() + " archive; if a recording is in it, unpack that first"
	case kind.Is("application/octet-stream"):
		return ""
	}
	return "a file of type " + kind.String()
}
