package source

import (
	"cmp"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event/format"
)

// A section is one of the files that an input is made of, or all of an input that is a stream.
type section struct {
	format.Section
	input *input
}

// order lists the sections so that each recorder's events come together, which is what lets a
// reader keep one run's state at a time. Names play no part in it.
func (s *Source) order() []section {
	byInput := make([][]section, len(s.inputs))
	for i, in := range s.inputs {
		byInput[i] = s.split(in)
	}
	slices.SortStableFunc(byInput, func(a, b []section) int { return a[0].Info.From.Compare(b[0].Info.From) })
	sections := slices.Concat(byInput...)
	runs, streamStarts := map[string]int{}, map[string]time.Time{}
	for _, section := range sections {
		if _, known := runs[section.Info.ID]; !known {
			runs[section.Info.ID] = len(runs)
		}
		if start, known := streamStarts[section.Info.ID]; section.Info.Streamed && (!known || section.Info.From.Before(start)) {
			streamStarts[section.Info.ID] = section.Info.From
		}
	}
	// The files that lack least come first, so that the others only fill their gaps.
	rank := func(info format.Info) int {
		switch {
		case info.Streamed:
			return 1
		case info.To.Before(streamStarts[info.ID]):
			return 0
		case len(info.Evicted) == 0:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(sections, func(a, b section) int {
		return cmp.Or(cmp.Compare(runs[a.Info.ID], runs[b.Info.ID]), cmp.Compare(rank(a.Info), rank(b.Info)), a.Info.To.Compare(b.Info.To))
	})
	return sections
}

// Grouped reports whether each recorder's events come together. In a stream that is read as it comes, they need not.
func (s *Source) Grouped() bool { return s.inputs[0].stream == nil }

// split returns at least one section.
func (s *Source) split(in *input) (sections []section) {
	if in.content != nil {
		head := make([]byte, headSize)
		n, _ := in.content.ReadAt(head, 0) // an error comes up again when it is read
		in.err = s.checkKind(head[:n])
	}
	if in.content == nil || in.err != nil {
		return []section{{input: in}}
	}
	for _, part := range format.Split(in.content, in.content.Size()) {
		sections = append(sections, section{part, in})
	}
	return sections
}
