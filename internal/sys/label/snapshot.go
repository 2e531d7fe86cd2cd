package label

import (
	"io"
	"slices"
	"strconv"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Snapshot has the stacks of all labelled goroutines at one instant.
type Snapshot struct{ byWorker, byOuter map[ID][]*group }

// A group is the goroutines that have one stack and one set of labels.
type group struct {
	count int
	// stack decodes on its first call, since most groups are never looked at. truncated means
	// that the profile left out the outermost frames, as it does past a certain depth.
	stack func() (s *stack.Stack, truncated bool)
}

// textWorks is whether the profile's text is as [takeText] expects. It is set only at start.
var textWorks bool

// Take profiles the process's goroutines. It calls taken as soon as it knows that
// the instant has passed, which can be long before it returns.
func Take(taken func()) *Snapshot {
	if textWorks {
		return takeText(taken)
	}
	return takeProto(taken)
}

func newSnapshot() *Snapshot {
	return &Snapshot{byWorker: map[ID][]*group{}, byOuter: map[ID][]*group{}}
}

// add files a group under the workers that its labels name. label returns "" for a missing key.
func (s *Snapshot) add(g *group, label func(key string) string) {
	if id, err := strconv.ParseUint(label(workerKey), 10, 64); err == nil {
		s.byWorker[ID(id)] = append(s.byWorker[ID(id)], g)
	}
	if id, err := strconv.ParseUint(label(outerKey), 10, 64); err == nil {
		s.byOuter[ID(id)] = append(s.byOuter[ID(id)], g)
	}
}

// A notifyingWriter calls first just before the first write.
type notifyingWriter struct {
	io.Writer
	first func()
}

func (w *notifyingWriter) Write(b []byte) (int, error) {
	if w.first != nil {
		w.first()
		w.first = nil
	}
	return w.Writer.Write(b)
}

// Stack returns the stack of the goroutine that was tagged with id, or nil if that is not certain.
//
// Goroutines inherit labels, so the label alone is not proof. marker names a
// function that is on the tagged goroutine's stack and not on its children's.
func (s *Snapshot) Stack(id ID, marker stack.Function) *stack.Stack {
	// The goroutine may have been given another tag, and then shows this one as its outer.
	if !stack.Own(string(marker)) {
		found, _ := find(slices.Concat(s.byWorker[id], s.byOuter[id]), marker, 1)
		return found
	}
	// Each of the library's markers applies a tag, so a child has a frame of one only for its own tag.
	found, n := find(s.byWorker[id], marker, 1)
	if n == 0 {
		found, _ = find(s.byOuter[id], marker, 2)
	}
	return found
}

// find counts the goroutines that may have marker on their stack so many times,
// and returns the stack if there is exactly one.
func find(groups []*group, marker stack.Function, times int) (found *stack.Stack, n int) {
	for _, g := range groups {
		candidate, truncated := g.stack()
		if truncated || stack.Count(candidate.Frames(), marker) >= times {
			found, n = candidate, n+g.count
		}
	}
	if n != 1 {
		return nil, n
	}
	return found, n
}
