package analysis

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// stateFrames stand in a profile for what a step's innermost function was doing.
var stateFrames = map[critical.Kind]string{
	critical.Untraced: "(not in Go's trace)", critical.Runnable: "(waiting for a processor)", critical.Collecting: "(garbage collector)",
	critical.WorldStopped: "(Go's world stopped)", critical.Frozen: "(process frozen)", critical.Throttled: "(throttled)",
	critical.Starved: "(no processor from the kernel)", critical.Declared: "(Fermata's pause or queue)",
}

// maxChain bounds the goroutines whose stacks make up one sample's.
const maxChain = 6

type pathKey struct {
	kind   critical.Kind
	stacks [maxChain]*timeline.Stack // innermost first
}

// ReadPaths returns where the time of one trace's requests went, or else that of all slow ones, waits
// included. Under a wait is the stack of whoever it was waiting for. src must be kept.
func ReadPaths(ctx context.Context, src *source.Source, q Question) (Samples, error) {
	byRequest := map[*subject]map[pathKey]float64{}
	var order []*subject
	q.Top, q.onPath = 1, func(s *subject, steps []critical.Step) {
		if s.typical || s.companion || s.kind == taskSubject || !q.isOfOne() && !s.isSlow() {
			return
		}
		if byRequest[s] == nil {
			order = append(order, s)
		}
		byRequest[s] = sumSteps(steps)
	}
	_, err := Explain(ctx, src, &q)
	samples := Samples{Views: map[View][]*Sample{}, filtered: map[View]bool{Path: len(order) > 0}}
	byText := map[string]*Sample{}
	for _, s := range order {
		for key, amount := range byRequest[s] {
			frames := key.frames()
			text := fmt.Sprint(frames)
			if byText[text] == nil {
				byText[text] = &Sample{sampleKey: sampleKey{Stack: &Stack{Frames: frames}}}
				samples.Views[Path] = append(samples.Views[Path], byText[text])
			}
			byText[text].Time += time.Duration(amount * float64(1+s.unseen))
			byText[text].Count++
		}
	}
	return samples, err
}

func sumSteps(steps []critical.Step) map[pathKey]float64 {
	sums := map[pathKey]float64{}
	for _, step := range steps {
		key, n := pathKey{kind: step.Kind}, 1
		key.stacks[0] = step.Stack
		for wait := step.Wait; wait != nil; wait = wait.Outer {
			n = min(n, maxChain-2) // the outermost is the request's own, and must stay
			key.stacks[n], n = wait.Stack, n+1
		}
		key.stacks[n] = step.Join
		sums[key] += step.Time
	}
	return sums
}

func (k pathKey) frames() (frames []stack.Frame) {
	if name := stateFrames[k.kind]; name != "" {
		frames = append(frames, stack.Frame{Function: name})
	}
	for _, s := range k.stacks {
		if s == nil {
			continue
		}
		// The calls by which the runtime interrupts or parks a goroutine are not what it was doing.
		first := slices.IndexFunc(s.Frames, func(f stack.Frame) bool {
			return !strings.HasPrefix(f.Function, "runtime.asyncPreempt") && f.Function != "runtime.gopark"
		})
		frames = append(frames, s.Frames[max(first, 0):]...)
	}
	if len(frames) == 0 {
		return []stack.Frame{{Function: "(no stack)"}}
	}
	return frames
}
