package analysis

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/internal/text"
)

// The bounds on a profile's memory. Past one, samples lose detail and never time.
const (
	// maxStacks bounds the whole stacks. Further ones keep their innermost frame.
	maxStacks = 50_000
	// maxSamples bounds the distinct combinations of stack, worker, state and labels. Further
	// ones lose their worker and the labels that vary most, and past twice as many all labels.
	maxSamples = 200_000
	// maxLabelBytes bounds the distinct texts of labels in the same two steps.
	maxLabelBytes = 16 << 20
	// maxLabelValues is the most values that a key may have, such as a tenant's and unlike a
	// request id's, to be kept in the first step. It also bounds those keys.
	maxLabelValues = 100
)

// merged is the time of a view's samples that lost each kind of detail.
type merged struct{ callers, workers, labels time.Duration }

func (m merged) notes() (notes []string) {
	add := func(d time.Duration, what string) {
		if d > 0 {
			notes = append(notes, fmt.Sprintf("%s of samples %s. Filter the samples to see them whole.", text.Duration(d), what))
		}
	}
	add(m.callers, fmt.Sprintf("came after %d distinct stacks, and have their callers merged into %s: they count as self time, but in no caller's total", maxStacks, other))
	add(m.workers, "have their workers merged into "+other+", because there were too many distinct samples")
	add(m.labels, "have lost labels, first those with the most values, because there were too many distinct samples")
	return notes
}

// withoutCallers returns the stack that stands for all with the same innermost frame. Only a
// program with over maxStacks lines that are sampled loses the line, and then the function.
func (s *sampler) withoutCallers(innermost stack.Frame) *Stack {
	key := stack.Frame{Function: innermost.Function, File: innermost.File, Line: innermost.Line}
	if s.innermost[key] == nil && len(s.innermost) >= maxStacks {
		key.File, key.Line = "", 0
	}
	if s.innermost[key] == nil && len(s.innermost) >= 2*maxStacks {
		key.Function = other
	}
	if s.innermost[key] == nil {
		key.Function, key.File = strings.Clone(key.Function), strings.Clone(key.File)
		s.innermost[key] = &Stack{Frames: []stack.Frame{key, {Function: other}}, lostCallers: true}
	}
	return s.innermost[key]
}

// sampleFor returns the sample that d, seen at key, is added to. The strings of key may belong to a record.
func (s *sampler) sampleFor(view View, key sampleKey, d time.Duration) *Sample {
	samples, whole := s.byKey[view], key
	if samples[key] == nil {
		s.labels.learn(key.Labels)
		if len(samples) >= maxSamples && key.Worker != "" {
			key.Worker = other
		}
		if len(samples) >= maxSamples || s.labels.bytes >= maxLabelBytes {
			key.Labels = s.labels.withFewValues(key.Labels)
		}
	}
	if samples[key] == nil && (len(samples) >= 2*maxSamples || s.labels.bytes >= 2*maxLabelBytes) {
		key.Labels = ""
	}
	if samples[key] == nil {
		key.State, key.Labels = strings.Clone(key.State), s.labels.intern(key.Labels)
		samples[key] = &Sample{sampleKey: key}
	}
	m := s.merged[view]
	if key.Stack.lostCallers {
		m.callers += d
	}
	if key.Worker != whole.Worker {
		m.workers += d
	}
	if key.Labels != whole.Labels {
		m.labels += d
	}
	s.merged[view] = m
	return samples[key]
}

// A labelTable holds one copy of each text of labels, and knows which keys have few values.
type labelTable struct {
	texts  map[string]string
	bytes  int                        // of texts
	values map[string]map[string]bool // by key; at most one more than maxLabelValues each
}

func (t *labelTable) intern(labels string) string {
	own, known := t.texts[labels]
	if !known {
		own = strings.Clone(labels)
		t.texts[own] = own
		t.bytes += len(own)
	}
	return own
}

// learn counts the values of each key.
func (t *labelTable) learn(labels string) {
	if _, known := t.texts[labels]; known {
		return
	}
	for key, value := range label.Parse(labels) {
		if t.values[key] == nil && len(t.values) < maxLabelValues {
			t.values[strings.Clone(key)] = map[string]bool{}
		}
		if t.hasFewValues(key) {
			t.values[key][strings.Clone(value)] = true
		}
	}
}

func (t *labelTable) hasFewValues(key string) bool {
	return t.values[key] != nil && len(t.values[key]) <= maxLabelValues
}

// withFewValues returns labels without those whose keys have many values.
func (t *labelTable) withFewValues(labels string) string {
	all := label.Parse(labels)
	count := len(all)
	maps.DeleteFunc(all, func(key, _ string) bool { return !t.hasFewValues(key) })
	if len(all) == count {
		return labels
	}
	return label.Text(all)
}
