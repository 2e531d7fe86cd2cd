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

// A Verdict is an explanation in a sentence, and the next step.
type Verdict struct {
	Cause Cause  `json:"cause"`
	Text  string `json:"text"`
	Next  string `json:"next,omitempty"`
}

// A Cause is a kind of verdict.
type Cause string

// The causes. The three that are correlations say so in their text.
const (
	MissingPoll    Cause = "missing_poll"
	UndeclaredWait Cause = "undeclared_wait"
	PlainMutex     Cause = "plain_mutex"
	LateWorker     Cause = "late_worker"
	LongOperation  Cause = "long_operation"
	SaturatedQueue Cause = "saturated_queue"
	SlowCall       Cause = "slow_call"
	OwnEvent       Cause = "own_event"
	Throttling     Cause = "throttling"
	Collector      Cause = "gc"
	Crowding       Cause = "busy_goroutines"
	NothingWrong   Cause = "nothing_wrong"
	Unknown        Cause = "unexplained"
)

const (
	// trivial is the longest wait that is never worth a verdict: a slice or two.
	trivial = time.Millisecond
)

// dominant returns the largest part, counting each kind and phase as one, and the time of
// that whole group. It reports false unless that is a good share of the subject. Waking
// follows from a hold, so it gives way to one that is a good share by itself.
func dominant(e *Explanation) (main Part, sum time.Duration, ok bool) {
	good := e.Length * 2 / 5
	for _, p := range e.Parts {
		var group time.Duration
		for _, other := range e.Parts {
			if other.Kind == p.Kind && other.phase == p.phase {
				group += other.Time
			}
		}
		if group > sum || main.phase == releasing && p.phase != releasing && p.Kind == Paused && group >= good {
			main, sum = p, group
		}
		if sum >= good && (main.phase == arriving || main.phase == operating) {
			break
		}
	}
	return main, sum, sum >= good
}

func (s *subject) judge(e *Explanation) Verdict {
	main, sum, plain := dominant(e)
	share := fmt.Sprintf("%s of %s", text.Duration(sum), text.Duration(e.Length))
	waited := plain && sum > trivial
	// A wait ends only when Go runs the goroutine again, so a crowd makes any wait look long.
	crowded := e.Surroundings.SchedLatencyMax >= max(main.Time/2, catalog.Slow/2)
	switch {
	case waited && main.phase == arriving && main.stop.culprit() != nil:
		v := main.stop.culprit().judge(main.stop)
		v.Text = fmt.Sprintf("%s went to waiting for a late worker. %s", share, v.Text)
		return v
	case e.Length < catalog.Slow && (!waited || main.Kind != Paused):
		return Verdict{Cause: NothingWrong, Text: fmt.Sprintf("Nothing stands out in its %s.", text.Duration(e.Length))}
	case waited && main.phase == operating:
		v := main.stop.longOperation()
		v.Text = fmt.Sprintf("%s went to a stop's function. %s", share, v.Text)
		return v
	case waited && main.Kind == Queued && !crowded:
		return Verdict{SaturatedQueue, fmt.Sprintf("%s went to waiting for a run slot%s.", share, s.busiest()), "Give this work a group of its own with more weight, or limit the groups that fill the slots."}
	case waited && main.Kind == Blocked && !crowded:
		return Verdict{SlowCall, fmt.Sprintf("%s went to waiting, %s of that %s.", share, text.Duration(main.Time), main.What), "Look at that call; it delayed no other worker."}
	}
	late, stop, lateness := s.ownLateness()
	if late != nil && lateness >= e.Length/2 {
		return late.judge(stop)
	}
	if v, ok := correlate(e); ok {
		return v
	}
	if late != nil && lateness >= catalog.Slow && main.Kind == Running {
		v := late.judge(stop)
		v.Text = "Most of the time was its own work, and it delayed others. " + v.Text
		return v
	}
	if plain && main.Kind == InEvent {
		return Verdict{OwnEvent, fmt.Sprintf("%s went to your own events, %s of that to %s.", share, text.Duration(main.Time), main.What), "Look inside that, with finer events or the preset profile."}
	}
	if plain && main.Kind == Running {
		return Verdict{Unknown, share + " went to its own work, in a run slot.", "To see where, record with the preset profile and run fermata profile."}
	}
	return Verdict{Unknown, accounted(e) + ", and nothing in the recording explains the rest.", "Record again with the preset profile, and then run fermata profile."}
}

func accounted(e *Explanation) string {
	var ours time.Duration
	for _, p := range e.Parts {
		if p.Kind == Paused || p.Kind == Queued {
			ours += p.Time
		}
	}
	return fmt.Sprintf("Fermata accounts for %s of %s", text.Duration(ours), text.Duration(e.Length))
}

// correlate names what the process was doing meanwhile, if that was enough to matter.
func correlate(e *Explanation) (Verdict, bool) {
	v, d := e.Surroundings, text.Duration
	verdict := func(cause Cause, finding, next string) (Verdict, bool) {
		return Verdict{cause, fmt.Sprintf("%s; %s. That is correlation, not proof.", accounted(e), finding), next}, true
	}
	switch {
	case v.Throttled >= e.Length/4:
		return verdict(Throttling, "the process was throttled for "+d(v.Throttled), "Raise the container's CPU limit, or lower GOMAXPROCS to fit it.")
	case v.Sampled == 0:
	case v.GCPause >= v.Sampled/4 || v.AssistCPU >= v.Sampled/10 || v.GCCPU >= v.Sampled*time.Duration(v.Processors)/5:
		return verdict(Collector, fmt.Sprintf("Go's collector used %s of CPU in %s, %s of that taken from goroutines that allocate", d(v.GCCPU), d(v.Sampled), d(v.AssistCPU)),
			"Allocate less, or raise GOGC or GOMEMLIMIT.")
	case v.SchedLatencyMax >= catalog.Slow/2 && (v.SchedLatencyMax >= e.Length/4 || v.SchedLatencyMax >= 2*catalog.Slow && v.Runnable >= v.Processors):
		return verdict(Crowding, fmt.Sprintf("goroutines waited up to %s for one of %d processors", d(v.SchedLatencyMax), v.Processors),
			"Find the busy goroutines with fermata profile, and run them as tasks.")
	}
	return Verdict{}, false
}

// ownLateness returns the longest that the subject's own worker kept a stop waiting, and the
// sum of all such times, of those in which it was seen.
func (s *subject) ownLateness() (longest *Straggler, of *Stop, sum time.Duration) {
	for _, stop := range s.stops.sorted() {
		for j, late := range stop.Stragglers {
			start := stop.Start.UnixNano() + int64(late.Offset)
			if s.stop == nil && uint64(late.WorkerID) == s.longest.Worker().ID && late.Where != "" && start >= s.start && start < s.end {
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
