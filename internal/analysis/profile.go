package analysis

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/settings"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A View is one source of samples.
type View string

// The views.
const (
	CPU        View = "cpu"
	Wall       View = "wall"
	Stragglers View = "stragglers"
	Path       View = "path" // the critical paths of requests
)

// A Sample is the time that was seen at one stack.
type Sample struct {
	sampleKey
	Time          time.Duration
	Count         int64
	Waited, Worst time.Duration // for its safe point: in all, and at most
}

type sampleKey struct {
	Stack         *Stack
	Worker, State string
	Labels        string // the host's, as label.Text gives them; only if the filter says ByLabels
}

// A Stack is frames, innermost first. Equal stacks are one pointer.
type Stack struct {
	Frames      []stack.Frame
	lostCallers bool // it stands for every further stack with its innermost frame
}

// A SampleFilter chooses samples. The zero value chooses all.
type SampleFilter struct {
	Window
	Worker string // a pattern for the name of a worker, which is also its task's
	State  string
	Label  string // "key=value"

	ByLabels bool // keeps apart the samples whose labels differ
}

// Samples are a recording's, by view.
type Samples struct {
	Views      map[View][]*Sample
	Start, End time.Time // of the recording, within the filter's window
	Missing    []string  // why some windows have no CPU samples

	filtered map[View]bool // it has samples, whether or not any passed
	merged   map[View]merged
}

type sampler struct {
	Samples
	filter *SampleFilter
	src    *source.Source
	views  perType[View]
	byKey  map[View]map[sampleKey]*Sample
	stacks map[string]*Stack
	names  map[string]*string // copies, so that none pins its record; nil if filtered out

	innermost map[stack.Frame]*Stack // the stacks past maxStacks
	labels    labelTable

	recent map[*stack.Stack]*Stack
}

func newSampler(src *source.Source, filter *SampleFilter) *sampler {
	s := &sampler{
		filter: filter, src: src, stacks: map[string]*Stack{}, names: map[string]*string{}, recent: map[*stack.Stack]*Stack{},
		byKey: map[View]map[sampleKey]*Sample{CPU: {}, Wall: {}, Stragglers: {}},
	}
	s.filtered, s.merged, s.innermost = map[View]bool{}, map[View]merged{}, map[stack.Frame]*Stack{}
	s.labels = labelTable{texts: map[string]string{}, values: map[string]map[string]bool{}}
	s.views.choose = func(schema *event.Schema) View {
		view := map[string]View{catalog.CPU.Name: CPU, catalog.Wall.Name: Wall, catalog.Straggler.Name: Stragglers}[schema.Name]
		s.filtered[view] = true
		return view
	}
	return s
}

func (s *sampler) intern(found *stack.Stack) *Stack {
	text, frames := found.String(), found.Frames()
	if s.stacks[text] == nil {
		if len(frames) == 0 {
			frames = []stack.Frame{{Function: "(no stack)"}}
		}
		if len(s.stacks) >= maxStacks {
			return s.withoutCallers(frames[0])
		}
		s.stacks[text] = &Stack{Frames: frames}
	}
	return s.stacks[text]
}

// stackOf hashes each stack's text about once in a chunk, and not once for each sample.
func (s *sampler) stackOf(found *stack.Stack) *Stack {
	if s.recent[found] == nil {
		if len(s.recent) == maxRecentStacks {
			clear(s.recent)
		}
		s.recent[found] = s.intern(found)
	}
	return s.recent[found]
}

const maxRecentStacks = 4096

func (s *sampler) worker(name string) (kept string, ok bool) {
	own, known := s.names[name]
	if !known {
		if s.filter.Worker == "" || settings.Match(strings.ToLower(s.filter.Worker), name) {
			own = new(strings.Clone(name))
		}
		if len(s.names) < maxSamples {
			s.names[strings.Clone(name)] = own
		}
	}
	if own == nil {
		return "", false
	}
	return *own, true
}

func (s *sampler) add(r event.Record) bool {
	view := s.views.of(r)
	if start, end := r.UnixNano(); view == "" || !s.filter.Overlaps(s.src, start, end) {
		return true
	}
	var worker, labels string
	var d time.Duration
	key, where := sampleKey{State: "runnable"}, r.Stack()
	switch view {
	case CPU:
		f := catalog.CPU.Decode(r)
		if f.Error != "" {
			if !slices.Contains(s.Missing, f.Error) && len(s.Missing) < 3 {
				s.Missing = append(s.Missing, f.Error)
			}
			return true
		}
		worker, labels, d = f.Worker, f.Labels, f.Time
	case Wall:
		f := catalog.Wall.Decode(r)
		worker, key.State, d = f.Worker, f.State, f.Time
	case Stragglers:
		f := catalog.Straggler.Decode(r)
		worker, key.State, d, where = f.Worker, f.Cause, r.Duration(), f.Stack
	}
	var wanted bool
	key.Worker, wanted = s.worker(worker)
	if !wanted || s.filter.State != "" && s.filter.State != key.State || s.filter.Label != "" && !label.Has(labels, s.filter.Label) {
		return true
	}
	key.Stack = s.stackOf(where) // only now, so that samples that are filtered out do not count towards maxStacks
	if s.filter.ByLabels {
		key.Labels = labels
	}
	sample := s.sampleFor(view, key, d)
	sample.Time, sample.Count = sample.Time+d, sample.Count+1
	if view == Wall {
		sample.Waited, sample.Worst = sample.Waited+r.Duration(), max(sample.Worst, r.Duration())
	}
	return true
}

func (s *sampler) finish() Samples {
	s.Views = map[View][]*Sample{}
	for view, samples := range s.byKey {
		s.Views[view] = slices.SortedFunc(maps.Values(samples), func(a, b *Sample) int {
			return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Worker, b.Worker), cmp.Compare(a.Stack.Frames[0].Function, b.Stack.Frames[0].Function))
		})
	}
	if runs := s.src.Runs; len(runs) > 0 {
		from, to := s.filter.bounds(s.src)
		start := max(runs[0].From.UnixNano(), from)
		s.Start, s.End = time.Unix(0, start), time.Unix(0, max(start, min(runs[len(runs)-1].To.UnixNano(), to)))
	}
	return s.Samples
}

// ReadSamples reads src once.
func ReadSamples(ctx context.Context, src *source.Source, filter *SampleFilter) (Samples, error) {
	s := newSampler(src, filter)
	err := src.Each(ctx, s.add)
	return s.finish(), err
}
