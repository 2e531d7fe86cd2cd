package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/internal/text"
	"github.com/fermata-go/fermata/safepoint"
)

// This file words what spans and Fermata's own events show, and claims no more.

func (s *subject) reasonOf(p Part) reason {
	r := reason{Part: p, cause: Unknown, key: string(p.Kind) + p.What, count: p.calls}
	// A wait ends only when Go runs the goroutine again, so a crowd makes any wait look long.
	crowded := func() bool { return s.surroundings().SchedLatencyMax >= max(p.Time/2, catalog.Slow/2) }
	quote := func(v Verdict, lead string) {
		r.cause, r.text, r.next = v.Cause, lead+" "+v.Text, v.Next
	}
	switch {
	case p.phase == arriving && p.stop.culprit() != nil:
		quote(p.stop.culprit().judge(p.stop), "waiting for a late worker.")
		r.key = string(r.cause) + p.stop.culprit().Worker // the line that it is caught at varies
	case p.phase == operating:
		quote(p.stop.longOperation(), "waiting for a stop's function.")
	case p.Kind == Paused:
		r.text = "paused by " + p.What + "."
	case p.Kind == Queued:
		r.cause, r.text = SaturatedQueue, "waiting for a run slot"+s.busiest()+"."
		r.next = "Give this work a group of its own with more weight, or limit the groups that fill the slots."
	case p.Kind == Blocked:
		r.cause, r.text, r.next = SlowCall, "waiting "+p.What+".", "Look at that call."
	case p.calls >= manyCalls:
		r.cause, r.text = ManyCalls, fmt.Sprintf("in %d calls of %s.", p.calls, p.What)
		r.next = "Make fewer calls of " + p.What + ": ask for more at a time, or make them side by side."
	case p.calls > 0:
		r.cause, r.text, r.call = SlowCall, "in the call "+p.What+", which may include a wait for a connection.", p.span
		r.next = "Look at that call, and at whatever answers it."
	case p.Kind == InSpan || p.Kind == InEvent:
		r.cause, r.text, r.untraced = OwnEvent, fmt.Sprintf("in your %s %s.", p.Kind, p.What), true
	default:
		r.text, r.untraced = cmp.Or(p.What, "that no span or event accounts for")+".", true
		if late, stop, lateness := s.ownLateness(); late != nil && lateness >= p.Time/2 {
			quote(late.judge(stop), "in its own task.")
			r.untraced = false
		}
	}
	if (r.cause == SlowCall || r.cause == SaturatedQueue || r.cause == ManyCalls) && crowded() {
		r.cause, r.untraced = Unknown, true
		r.text += " But Go was slow to run goroutines then, which makes any wait look long."
	}
	return r
}

// ownLateness returns the longest that the subject's own worker kept a stop waiting, and the
// sum of all such times, of those in which it was seen.
func (s *subject) ownLateness() (longest *Straggler, of *Stop, sum time.Duration) {
	for _, stop := range s.stops.sorted() {
		for j, late := range stop.Stragglers {
			start := stop.Start.UnixNano() + int64(late.Offset)
			if s.kind != stopSubject && s.longest.Worker().ID != 0 && uint64(late.WorkerID) == s.longest.Worker().ID && late.Where != "" && start >= s.start && start < s.end {
				sum += late.Length
				if longest == nil || late.Length > longest.Length {
					longest, of = &stop.Stragglers[j], stop
				}
			}
		}
	}
	return longest, of, sum
}

// busiest names the tasks that used most slot time meanwhile, of those that have ended.
func (s *subject) busiest() string {
	used := map[string]time.Duration{}
	for _, r := range s.rivals.items {
		used[fmt.Sprintf("%q in group %q", r.worker, r.group)] += time.Duration(float64(r.ran) * float64(min(r.end, s.end)-max(r.start, s.start)) / float64(max(r.end-r.start, 1)))
	}
	if len(used) == 0 {
		return ""
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(used)), func(a, b string) int { return cmp.Compare(used[a], used[b]) })
	if used[name] < s.length()/4 { // those that really filled the slots have yet to end
		return ""
	}
	return ", while the slots went mostly to " + name
}

// Judge says what made a stop as long as it was.
func (s *Stop) Judge() Verdict {
	if late := s.culprit(); late != nil && (s.TimeToSafepoint >= s.AtSafepoint || s.AtSafepoint < catalog.Slow) {
		return late.judge(s)
	}
	if s.AtSafepoint > trivial {
		return s.longOperation()
	}
	if s.Length() >= catalog.Slow {
		return Verdict{Cause: Unknown, Text: fmt.Sprintf("%q took %s, and no worker was seen to be late.", s.Operation, text.Duration(s.Length()))}
	}
	return Verdict{Cause: NothingWrong, Text: fmt.Sprintf("%q took %s.", s.Operation, text.Duration(s.Length()))}
}

func (s *Stop) longOperation() Verdict {
	from := ""
	if s.Caller != "" {
		from = ", requested from " + s.Caller + ","
	}
	return Verdict{LongOperation, fmt.Sprintf("%q%s held every worker for %s.", s.Operation, from, text.Duration(s.AtSafepoint)), "Do less in its function: copy during the pause, and work on the copy afterwards."}
}

func (late *Straggler) judge(s *Stop) Verdict {
	who := fmt.Sprintf("%q kept %q waiting for %s", late.Worker, s.Operation, text.Duration(late.Length))
	where := strings.Replace(late.Where, " ", ", ", 1)
	switch cause := safepoint.Cause(late.Cause); {
	case cause == safepoint.CauseComputing:
		return Verdict{MissingPoll, who + ", computing with no safe point.", "Add a poll in " + where + ", or put a call that cannot poll inside Blocking."}
	case cause == safepoint.CauseBlocked && slices.ContainsFunc(late.Stack.Frames(), locksMutex):
		return Verdict{PlainMutex, who + ", blocked on a mutex whose owner may have been held at a safe point.", "Take that mutex with w.Lock in " + where + ", and wherever else a worker does."}
	case cause == safepoint.CauseBlocked:
		return Verdict{UndeclaredWait, who + ", blocked without saying so.", "Put the call in " + where + " inside Blocking."}
	case cause == safepoint.CauseNotScheduled:
		return Verdict{Crowding, who + ", through no fault of its own: Go was running other goroutines.", "Find the busy goroutines with fermata profile, and run them as tasks."}
	}
	next := ""
	if late.Poll != "" {
		next = "Look at what runs before the safe point that it reached, in " + strings.Replace(late.Poll, " ", ", ", 1) + "."
	}
	return Verdict{LateWorker, who + "; its stack was not caught in time.", next}
}

var mutexLocks = []stack.Function{stack.FunctionOf((*sync.Mutex).Lock), stack.FunctionOf((*sync.RWMutex).Lock), stack.FunctionOf((*sync.RWMutex).RLock)}

func locksMutex(f stack.Frame) bool { return slices.ContainsFunc(mutexLocks, f.Calls) }
