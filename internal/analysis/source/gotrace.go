package source

import (
	"io"
	"slices"

	"github.com/fermata-go/fermata/internal/event/gotrace"
)

// A GoTrace is an input that is a plain execution trace of Go's.
type GoTrace struct {
	Name    string
	Content io.Reader
}

// TakeGoTraces returns the inputs that are plain Go traces, if AllowGoTraces is set, and leaves the others. The source must be kept.
func (s *Source) TakeGoTraces() (traces []GoTrace) {
	s.inputs = slices.DeleteFunc(s.inputs, func(in *input) bool {
		if !s.AllowGoTraces || in.content == nil {
			return false
		}
		head := make([]byte, gotrace.HeaderSize)
		n, _ := in.content.ReadAt(head, 0) // an error comes up again when it is read
		if gotrace.Resembles(head[:n]) {
			traces = append(traces, GoTrace{in.name, in.content})
		}
		return gotrace.Resembles(head[:n])
	})
	return traces
}

// Empty reports whether the source has no input.
func (s *Source) Empty() bool { return len(s.inputs) == 0 }
