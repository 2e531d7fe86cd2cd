package analysis

import (
	"cmp"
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

// stateWords say in a profile what a step's innermost function was doing, other than computing.
var stateWords = map[critical.Kind]string{
	critical.Untraced: "not in Go's trace", critical.Sleeping: "timer", critical.GivenUp: "no answer", critical.Network: "network",
	critical.Syscall: "system call", critical.Blocked: "waiting", critical.Runnable: "waiting for a processor", critical.Collecting: "garbage collector",
	critical.WorldStopped: "Go's world stopped", critical.Frozen: "process frozen", critical.Throttled: "throttled",
	critical.Starved: "no processor from the kernel", critical.Declared: "Fermata's pause or queue",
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
		// The other end of a call would count the same time again.
		if slices.ContainsFunc(order, func(outer *subject) bool {
			return s.trace != (TraceID{}) && outer.trace == s.trace && outer.length() > s.length() && outer.overlaps(s.start, s.end, 0)
		}) {
			continue
		}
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

// frames returns the program's own calls, and a library's only where that computed. A wait is a call of its own, named for its place.
func (k pathKey) frames() (frames []stack.Frame) {
	own := slices.ContainsFunc(k.stacks[:], func(s *timeline.Stack) bool { return s != nil && s.Own })
	for depth, s := range k.stacks {
		if s == nil || own && !s.Own && (depth > 0 || k.kind != critical.Computing) {
			continue
		}
		for i, f := range s.Frames {
			computes := depth == 0 && k.kind == critical.Computing && i < s.Named[0] && !strings.HasPrefix(f.Function, "runtime.asyncPreempt")
			if computes || slices.Contains(s.Named, i) {
				frames = append(frames, f)
			}
		}
	}
	if len(frames) == 0 {
		return []stack.Frame{{Function: "(" + cmp.Or(stateWords[k.kind], "no stack") + ")"}}
	}
	if words := stateWords[k.kind]; words != "" {
		wait := frames[0]
		wait.Function += " (" + words + ")"
		return slices.Insert(frames, 0, wait)
	}
	return frames
}
