package main

import (
	"bytes"
	"slices"

	"github.com/gabriel-vasile/mimetype"

	"github.com/fermata-go/fermata/internal/event/gotrace"
)

var (
	archives = []string{".tar", ".zip", ".gz", ".zst", ".xz", ".bz2", ".7z", ".rar", ".lz"}
)

// identify says what kind of file begins with head, or returns "" if it cannot tell.
func identify(head []byte) string {
	kind := mimetype.Detect(head)
	switch {
	case gotrace.Resembles(head):
		return "a Go execution trace; fermata explain and fermata profile --slow read those, and so does go tool trace"
	case bytes.HasPrefix(head, []byte("HTTP/")):
		return "an HTTP response with its headers; save only the body"
	case slices.Contains(archives, kind.Extension()):
		return "a " + kind.Extension() + " archive; if a recording is in it, unpack that first"
	case kind.Is("application/octet-stream"):
		return ""
	}
	return "a file of type " + kind.String()
}
