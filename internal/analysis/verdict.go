package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/text"
)

// A Verdict is an explanation in a few sentences, and the next step.
type Verdict struct {
	Cause Cause  `json:"cause"`
	Text  string `json:"text"`
	Next  string `json:"next,omitempty"`
}

// A Cause is a kind of verdict.
type Cause string

// The causes. docs/investigating.md says what each means.
const (
	Lock         Cause = "lock"
	Pool         Cause = "pool"
	Channel      Cause = "channel"
	SlowCall     Cause = "slow_call"
	ManyCalls    Cause = "many_calls"
	Sleep        Cause = "sleep"
	Retries      Cause = "retries"
	Timeout      Cause = "timeout"
	SystemCall   Cause = "system_call"
	Computing    Cause = "computing"
	Crowding     Cause = "busy_goroutines"
	Collector    Cause = "gc"
	WorldStopped Cause = "stop_the_world"
	Frozen       Cause = "frozen"
	Throttling   Cause = "throttling"
	BusyMachine  Cause = "busy_machine"

	MissingPoll    Cause = "missing_poll"
	UndeclaredWait Cause = "undeclared_wait"
	PlainMutex     Cause = "plain_mutex"
	LateWorker     Cause = "late_worker"
	LongOperation  Cause = "long_operation"
	SaturatedQueue Cause = "saturated_queue"
	OwnEvent       Cause = "own_event"

	NothingWrong Cause = "nothing_wrong"
	Unknown      Cause = "unexplained"
)

// trivial is the longest wait that is never worth a verdict: a slice or two.
const trivial = time.Millisecond

// A reason is a part of a critical path, with what a verdict would say of it.
type reason struct {
	Part
	cause    Cause
	text     string // it follows "237ms of 239ms"
	others   string // a sentence on who else suffered
	next     string
	key      string  // the same for requests that have this cause
	call     [8]byte // the span of the call that the time was in, if another service may have its other end
	untraced bool    // Go's trace would say more
	queue    queue

	usualKey string // the same for this part of any request of the name
	count    int    // of its calls or waits
	usual    usualPart
}

// A usualPart is what a part comes to in a request of usual length.
type usualPart struct {
	time  time.Duration
	count int
	known bool
}

func (r *reason) excess() time.Duration { return r.Time - r.usual.time }

// judgeAll gives each explanation its verdict.
func judgeAll(all []*Explanation) {
	type runAndName struct{ run, name string }
	typical, answers := map[runAndName][]*Explanation{}, map[[8]byte]*Explanation{}
	for _, e := range all {
		if s := e.subject; s.typical {
			typical[runAndName{s.run, s.name}] = append(typical[runAndName{s.run, s.name}], e)
		}
	}
	for _, e := range all {
		if e.Traced && e.subject.isSlow() {
			e.compareWith(typical[runAndName{e.subject.run, e.subject.name}])
		}
		if known := answers[e.subject.parent]; e.subject.parent.IsValid() && (known == nil || e.Length > known.Length) {
			answers[e.subject.parent] = e
		}
	}
	traceBacklogs(all)
	for _, e := range all {
		e.judge(answers)
	}
}

// compareWith notes the least that each part comes to in the typical requests.
func (e *Explanation) compareWith(typical []*Explanation) {
	for i := range e.reasons {
		r := &e.reasons[i]
		for _, t := range typical {
			own := usualPart{known: true}
			if j := slices.IndexFunc(t.reasons, func(other reason) bool { return other.usualKey == r.usualKey }); j >= 0 && r.usualKey != "" {
				own.time, own.count = t.reasons[j].Time, t.reasons[j].count
			}
			if !r.usual.known || own.time < r.usual.time {
				r.usual = own
			}
		}
	}
}

// The shares of a request's time that a reason needs to be its cause, and to be named beside that.
const (
	mainShare   = 0.3
	secondShare = 0.2
)

// leading returns the reason for the verdict, and the others that are worth naming. Small reasons of one
// cause count together. It returns nil if no cause has a good share.
func (e *Explanation) leading() (main *reason, others []*reason) {
	var ranked []*reason
	var collector *reason // it delays a request in several ways, which are told as one
	byCause := map[Cause]time.Duration{}
	for i := range e.reasons {
		r := &e.reasons[i]
		byCause[r.cause] += r.excess()
		switch {
		case r.cause != Collector:
			ranked = append(ranked, r)
		case collector == nil:
			collector = new(*r)
			ranked = append(ranked, collector)
		default:
			collector.Time, collector.usual.time = collector.Time+r.Time, collector.usual.time+r.usual.time
		}
	}
	slices.SortStableFunc(ranked, func(a, b *reason) int { return cmp.Compare(b.excess(), a.excess()) })
	whole := e.Length
	if e.isLongTraced() {
		whole -= e.unexplained()
		byCause[Unknown] -= e.unexplained()
	}
	share := func(d time.Duration) float64 { return float64(d) / float64(whole) }
	// A busy machine stretches whatever a request does. It is the cause only of one that would not be slow without it.
	if rest := whole - byCause[BusyMachine]; byCause[BusyMachine] > 0 && byCause[BusyMachine] < whole*3/4 && rest >= max(longRequest, slowFactor*e.Usual) {
		whole = rest
		slices.SortStableFunc(ranked, func(a, b *reason) int { return compareBools(a.cause == BusyMachine, b.cause == BusyMachine) })
	}
	for _, r := range ranked {
		// What is known comes before what is not, unless that is most of the time.
		known := r.cause != Unknown && share(byCause[Unknown]) < 0.6
		switch {
		case main == nil && known && (share(r.excess()) >= mainShare || share(byCause[r.cause]) >= 0.5):
			main = r
		case len(others) < 2 && (share(r.excess()) >= secondShare || main != nil && share(main.excess()) < mainShare && r.cause == main.cause),
			len(others) < 4 && main != nil && main.count >= manyCalls && r.count >= manyCalls && share(r.excess()) >= secondShare/2: // a loop's other steps
			others = append(others, r)
		}
	}
	if main == nil && len(others) == 0 {
		others = ranked[:min(len(ranked), 2)]
	}
	return main, others
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// isLongTraced reports whether Go's trace has enough of a very long request to judge that part by itself.
func (e *Explanation) isLongTraced() bool {
	return e.Traced && e.Length-e.unexplained() >= 2*time.Second
}

// judge gives the verdict, once. answers has the requests at the other ends of calls, by the call's span.
func (e *Explanation) judge(answers map[[8]byte]*Explanation) {
	if e.judged {
		return
	}
	e.judged = true
	main, others := e.leading()
	if e.isUntroubled(main) {
		e.Verdict, e.key = e.allClear(main), string(NothingWrong)
		return
	}
	length := text.Duration(e.Length)
	if e.InProgress {
		length += " so far"
	}
	var sentences []string
	v := Verdict{Cause: Unknown}
	if main == nil {
		main, others, e.key = others[0], others[1:], string(Unknown)+e.subject.name
		if main.cause != Unknown {
			sentences = append(sentences, "No one cause has most of the time.")
			v.Next = "See all of its critical path with fermata profile --trace."
		}
	} else {
		v.Cause, v.Next, e.key = main.cause, main.next, e.subject.run+main.key
	}
	sentences = append(sentences, fmt.Sprintf("%s of %s %s", text.Duration(main.Time), length, main.text))
	answer, comparison := answers[main.call], e.comparison(main)
	if answer != nil {
		answer.judge(answers) // it gets no verdict here only if spans are their own ancestors
	}
	if answer != nil && answer.Verdict.Text != "" && answer.Length >= main.Time/2 && v.Cause != Unknown {
		sentences = append(sentences, comparison, fmt.Sprintf("That call was %s%s: %s", answer.Subject, with(" in ", answer.Service), answer.Verdict.Text))
		comparison = ""
		if cause := answer.Verdict.Cause; cause != Unknown && cause != NothingWrong && (main.cause == SlowCall || main.cause == Timeout) {
			v.Next, e.key = answer.Verdict.Next, answer.key
		}
	}
	for _, r := range others {
		sentences = append(sentences, fmt.Sprintf("Another %s %s", text.Duration(r.Time), r.text))
	}
	sentences = append(sentences, comparison, main.others)
	if main.untraced || main.Kind == Unexplained {
		sentences, v.Next = append(sentences, e.meanwhile(), e.subject.lacks.why), e.subject.lacks.next
	}
	v.Text = strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), " ")
	e.Verdict = v
}

// isUntroubled reports whether the subject was quick, or no slower than its name is when that is quick enough.
func (e *Explanation) isUntroubled(main *reason) bool {
	s := e.subject
	switch {
	case main != nil && main.Kind == Paused && main.Time > trivial, s.notable && main != nil && main.Time > trivial:
		return false
	case s.kind != spanSubject:
		return e.Length < catalog.Slow
	}
	return e.Length < slowFloor || e.Length < longRequest && e.Length <= 2*s.usual
}

func (e *Explanation) allClear(main *reason) Verdict {
	words := fmt.Sprintf("Nothing stands out in its %s.", text.Duration(e.Length))
	if e.subject.failed {
		words = fmt.Sprintf("It failed, but was not slow: nothing stands out in its %s.", text.Duration(e.Length))
	}
	if e.Usual > 0 {
		words += fmt.Sprintf(" Usually %s.", text.Duration(e.Usual))
	}
	if main != nil && main.Time >= catalog.Slow {
		words += fmt.Sprintf(" It spent %s %s", text.Duration(main.Time), main.text)
	}
	return Verdict{Cause: NothingWrong, Text: words}
}

// comparison says how the request differs from the usual, or nothing if that is not known.
func (e *Explanation) comparison(main *reason) string {
	switch usual := text.Duration(e.Usual); {
	case e.Usual == 0:
		return ""
	case e.Length <= 2*e.Usual:
		return "That is no exception: it usually takes " + usual + "."
	case main.cause == ManyCalls && main.usual.known:
		return fmt.Sprintf("Usually %s, with %d such %s.", usual, main.usual.count, plural(main.usual.count, "call", "calls"))
	default:
		return "Usually " + usual + "."
	}
}

// meanwhile says what the process was doing, if that was enough to matter. Samples are longer than most
// requests and name no goroutine, so they are never a cause.
func (e *Explanation) meanwhile() string {
	v, d := e.Surroundings, text.Duration
	var finding string
	switch {
	case v.Throttled >= max(v.Sampled, e.Length)*time.Duration(max(v.Processors, 1))/4:
		finding = "the kernel throttled the process for " + d(v.Throttled) + ", summed over its processors"
	case v.Sampled == 0:
	case v.GCPause >= v.Sampled/4 || v.AssistCPU >= v.Sampled/10 || v.GCCPU >= v.Sampled*time.Duration(v.Processors)/5:
		finding = fmt.Sprintf("Go's collector used %s of CPU in %s", d(v.GCCPU), d(v.Sampled))
	case v.SchedLatencyMax >= catalog.Slow/2 && (v.SchedLatencyMax >= e.Length/4 || v.SchedLatencyMax >= 2*catalog.Slow && v.Runnable >= v.Processors):
		finding = fmt.Sprintf("goroutines waited up to %s for one of %d processors", d(v.SchedLatencyMax), v.Processors)
	}
	if finding == "" {
		return ""
	}
	return "Meanwhile " + finding + ", which may have nothing to do with it."
}
