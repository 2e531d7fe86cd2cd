package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/internal/text"
)

// A wording puts the findings of a critical path into words.
type wording struct {
	*critical.Process
	named []stack.Frame // earlier in the sentence
}

// manyCalls is how many calls of one name are themselves the cause.
const manyCalls = 5

// chain returns the frames to name for a place, and how many of them it takes to tell it from others.
func (w wording) chain(p critical.Place) ([]stack.Frame, int) {
	if !p.Known() {
		return nil, 0
	}
	return w.Chain(p.Stack, p.Named)
}

// place returns such as "query (db.go:12) under loadItems (items.go:40)", or "". It ends at a function that has been named.
func (w wording) place(p critical.Place) string {
	chain, _ := w.chain(p)
	var names []string
	for i, f := range chain {
		if i > 0 && slices.ContainsFunc(w.named, func(named stack.Frame) bool { return named.Function == f.Function }) {
			break
		}
		names = append(names, timeline.Describe(f))
	}
	return strings.Join(names, " under ")
}

// name returns the one function that stands for a place: the innermost that is not shared by many callers. It returns "" if there is none.
func (w wording) name(p critical.Place) string {
	chain, specific := w.chain(p)
	if specific == 0 {
		return ""
	}
	if last := chain[specific-1]; specific > 1 && timeline.IsClosure(last.Function) {
		specific--
	}
	return timeline.Describe(chain[specific-1])
}

// identity returns what tells a place from others, and does not change from one line or build to the next.
func (w wording) identity(p critical.Place) (key string) {
	chain, specific := w.chain(p)
	for i, f := range chain[:specific] {
		if i == 0 || !timeline.IsClosure(f.Function) {
			key += " " + f.Function
		}
	}
	return key
}

// call returns the library's function that the program called at a place, or "".
func call(p critical.Place) string {
	if !p.Known() || !p.Stack.Own || p.Stack.Named[p.Named] == 0 || p.Named > 0 && p.Stack.Named[p.Named-1] == p.Stack.Named[p.Named]-1 {
		return ""
	}
	function := p.Stack.Frames[p.Stack.Named[p.Named]-1].Function
	if strings.HasPrefix(function, "runtime.") && function[len("runtime.")] >= 'a' || strings.HasPrefix(function, "internal/") {
		return ""
	}
	return stack.ShortName(function)
}

// with returns prefix and what, or nothing if what is empty.
func with(prefix, what string) string {
	if what == "" {
		return ""
	}
	return prefix + what
}

func times(n int) string {
	if n < 2 {
		return ""
	}
	return fmt.Sprintf(" %d times", n)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func (w wording) reason(f *critical.Finding) reason {
	var r reason
	if f.Kind > critical.Contended {
		r = w.ofProcess(f)
	} else {
		r = w.ofGoroutine(f)
		if f.Join != nil && f.GaveUp {
			r.text += fmt.Sprintf(" That was in a goroutine that %s gave up waiting for.", w.name(critical.Place{Stack: f.Join}))
		} else if f.Join != nil && f.Join.Own && f.Join.Function() != f.Place.Function() {
			r.text += fmt.Sprintf(" That was in a goroutine that %s waited for.", w.name(critical.Place{Stack: f.Join}))
		}
		if f.Waiters > 0 {
			r.others = fmt.Sprintf("%d %s waited with it.", f.Waiters, plural(f.Waiters, "other", "others"))
		}
	}
	r.Time, r.usualKey, r.count = f.Time, f.Key, max(f.Spans, f.Waits)
	return r
}

func plural(n int, one, several string) string {
	if n == 1 {
		return one
	}
	return several
}

// ofGoroutine words what a goroutine did or waited for. The text can follow "was".
func (w wording) ofGoroutine(f *critical.Finding) reason {
	if f.Kind == critical.Contended {
		return w.ofContention(f)
	}
	place, name, library := w.place(f.Place), cmp.Or(w.name(f.Place), "that code"), call(f.Place)
	r := reason{key: fmt.Sprint(f.Kind, w.identity(f.Place))}
	var span, inSpan string
	if f.Span != nil {
		span, r.call = f.Span.Name, f.Span.ID
		inSpan = ", within " + span
	}
	in := with(" in ", place)
	if library != "" && (span == "" || f.Kind != critical.Network && f.Kind != critical.GivenUp) {
		in = " in " + library + ", called by " + place
	}
	switch f.Kind {
	case critical.Computing:
		if !f.Sampled {
			library = ""
		}
		r.Kind, r.cause, r.text = Running, Computing, "computing"+with(" in ", place)+with(", mostly in ", library)+inSpan
		r.next = "Make " + name + " do less, or keep its result; fermata profile --slow shows where the time goes."
		if place == "" {
			r.text += ", in runs too short for Go's trace to say where"
			r.next = "Record with the preset profile, whose CPU samples say where."
		}
	case critical.Sleeping:
		r.Kind, r.cause, r.text = Sleeping, Sleep, "waiting for a timer"+in+inSpan
		if f.Primitive == timeline.Sleep {
			r.text = "sleeping" + times(f.Waits) + with(" in ", place) + inSpan
		} else if f.Gathering {
			r.text = "waiting for more jobs" + in + inSpan
			if f.Leaf.EndedByTimer {
				r.text = "waiting for a timer or for more jobs" + in + inSpan
			}
		}
		r.next = "Shorten the wait in " + name + ", or take it out of the request."
		if strings.HasPrefix(library, "rate.") {
			r.next = "Raise the limit or the burst of the rate limiter in " + name + ", or refuse what is over it."
		} else if f.Suspect.Known() {
			r.text += ". A goroutine that it had started was still in " + w.place(f.Suspect) + ", and may be what it waited for"
			r.next = "If that wait is a timeout, look at " + w.name(f.Suspect) + "; if not, shorten the wait in " + name + "."
		} else if b := f.Between; b != nil {
			r.cause = Retries
			r.text += fmt.Sprintf(", between %d calls of %s", max(b.Spans, b.Waits), w.callee(b))
			r.next = "Find why " + w.callee(b) + " has to be called again; and bound the waits between tries."
		}
	case critical.GivenUp:
		r.Kind, r.cause, r.text = Calling, Timeout, "waiting"+with(" for ", span)+in+", until its context ended with no answer"
		r.next = "Find why " + cmp.Or(span, library, "the wait in "+name) + " got no answer, or give it less time."
	case critical.Network:
		r.Kind, r.cause, r.text = Calling, SlowCall, "waiting for "+cmp.Or(span, "the network")+in
		r.next = "Look at whatever answers " + cmp.Or(span, "the call") + " in " + name + ": the time went there, or on the way."
	case critical.Syscall:
		r.Kind, r.cause, r.text = InSystem, SystemCall, "in "+systemCall(f)+times(f.Waits)+in+inSpan
		if strings.HasPrefix(library, "exec.") {
			r.text = "waiting for a child process" + in + inSpan
		}
		r.next = "Find what the kernel was waiting for in " + name + ", such as a disk, a pipe, a lock or a child, or take the call out of the request."
	case critical.Blocked:
		r.Kind, r.cause = Waiting, causeOfWait(f)
		r.text = "waiting " + waitedFor(f) + with(" in ", place) + inSpan + ", and the trace does not show who was to end that"
		r.next = "Take a goroutine profile, and look for whoever should end the wait in " + name + "."
		if suspect := w.place(f.Suspect); suspect != "" && f.Suspect.Stack.Primitive.IsLock() {
			r.text += ". " + suspect + " is stuck at a lock too, so this may be a deadlock"
			r.next = "See whether " + name + " and " + w.name(f.Suspect) + " each hold a lock that the other needs; if not, take a goroutine profile, and look for the holder."
		} else if suspect != "" {
			r.text += ". It may be " + suspect + ", which has been stuck in a method of the same type since just before"
			r.next = "See whether " + w.name(f.Suspect) + " waits with that lock held; if not, take a goroutine profile, and look for the holder."
		}
	default:
		r.Kind, r.cause, r.text, r.What = Unexplained, Unknown, "where Go's trace has nothing of it.", ""
		return r
	}
	if phase, known := phaseOf(f); known && f.Kind != critical.Computing {
		r.Kind, r.cause, r.text, r.next, r.call = Calling, phase.cause, "waiting "+phase.words+with(", in ", place)+inSpan, phase.next, [8]byte{}
	} else if callee := w.callee(f); f.Kind != critical.Computing && r.cause != Retries && (f.Spans >= manyCalls || f.Kind == critical.Network && f.Span == nil && f.Waits >= 2*manyCalls) {
		n, steps := f.Spans, "calls of"
		if n == 0 {
			n, steps = f.Waits, "waits for the network in"
		}
		r.Kind, r.cause = Calling, ManyCalls
		r.text = fmt.Sprintf("in %d %s %s%s, of about %s each", n, steps, callee, with(" from ", place), text.Duration(f.Time/time.Duration(n)))
		r.next, r.call = "Make fewer calls of "+callee+": ask for more at a time, or make them side by side.", [8]byte{}
	}
	r.What, r.text = r.text, r.text+"."
	return r
}

func (w wording) callee(f *critical.Finding) string {
	if f.Span != nil {
		return f.Span.Name
	}
	return cmp.Or(call(f.Place), w.name(f.Place), "the network")
}

func systemCall(f *critical.Finding) string {
	if f.Primitive == timeline.Network {
		return "a wait on a pipe or a device"
	}
	for _, frame := range f.Leaf.Frames {
		name := stack.ShortName(frame.Function)
		switch _, short, _ := strings.Cut(name, "."); {
		case strings.Contains(name, "_Cfunc_"):
			return "the C function " + name[strings.Index(name, "_Cfunc_")+len("_Cfunc_"):]
		case !strings.HasPrefix(name, "syscall.") && !strings.HasPrefix(name, "unix.") && !strings.HasPrefix(name, "runtime."):
			return "a system call"
		case !strings.HasPrefix(name, "runtime.") && !strings.Contains(strings.ToLower(short), "syscall"):
			return "the system call " + strings.ToLower(short)
		}
	}
	return "a system call"
}

var primitiveWords = map[timeline.Primitive]string{
	timeline.Mutex: "for a mutex", timeline.ReadLock: "for a read lock", timeline.WriteLock: "for a write lock", timeline.Once: "for a sync.Once",
	timeline.FileLock: "for its turn with a file or a connection", timeline.Cond: "on a sync.Cond", timeline.WaitGroup: "on a WaitGroup",
	timeline.SharedCall: "for another's call",
	timeline.Send:       "to send on a channel", timeline.Receive: "to receive from a channel", timeline.Select: "on channels", timeline.Semaphore: "for a semaphore",
	timeline.DatabasePool: "for a connection from database/sql's pool", timeline.ConnectionPool: "for a connection from http.Transport's pool",
}

func waitedFor(f *critical.Finding) string {
	words := cmp.Or(primitiveWords[f.Primitive], "for another goroutine")
	if library := call(f.Place); library != "" && !strings.HasPrefix(library, "sync.") && !f.Primitive.IsPool() {
		words += " inside " + library
	}
	return words
}

func causeOfWait(f *critical.Finding) Cause {
	switch {
	case f.Primitive.IsLock() || f.Primitive == timeline.SharedCall:
		return Lock
	case f.Primitive.IsPool() || f.GivenBack || f.Queued && f.Primitive != timeline.Send:
		return Pool
	}
	return Channel
}

func (w wording) ofContention(f *critical.Finding) reason {
	r := reason{Part: Part{Kind: Waiting}, cause: causeOfWait(f), key: fmt.Sprint(f.Kind, w.identity(f.Holder))}
	r.What = "waiting " + waitedFor(f) + times(f.Waits) + with(" in ", w.place(f.Place))
	if f.Span != nil {
		r.What += ", within " + f.Span.Name
	}
	r.text = r.What + "."
	if f.Doing == nil {
		return r
	}
	holder, name := w.place(f.Holder), w.name(f.Holder)
	if !f.Holder.Known() || !f.Holder.Stack.Own && f.Doing.Place.Known() && f.Doing.Place.Stack.Own {
		holder, name = "Another goroutine", cmp.Or(w.name(f.Doing.Place), "the other goroutine")
	}
	if f.Serving != "" {
		holder += ", in " + f.Serving + ","
	}
	var verb string
	switch {
	case f.Primitive == timeline.Once || f.Primitive == timeline.SharedCall:
		verb, r.next = "was making the call", "Make "+cmp.Or(w.name(f.Doing.Place), name)+" quicker, or call it before requests need it."
	case f.Guessed:
		verb, r.next = "seems to hold it", "See whether "+name+" waits with the lock held, and release the lock first."
	case r.cause == Lock:
		verb, r.next = "held it", "Do that work in "+name+" without the lock: before it is taken, or after it is released."
	case f.Primitive.IsPool() || f.GivenBack:
		verb, r.next = "held the pool", "Make "+name+" give it back sooner or use a pool of its own, or make the pool larger."
	case f.Queued:
		verb, r.next = "was busy with those ahead of it", "Make the work of "+cmp.Or(w.name(f.Doing.Place), name)+" shorter or move it elsewhere, or let more of it run at once."
	default:
		verb, r.next = "was to end the wait", "Look at "+name+", or do not make the request wait for it."
	}
	if share := float64(f.HolderTime) / float64(f.Time); share < 0.7 {
		verb += " for " + percent(share) + " of that time"
	}
	if f.Holders >= manyCalls && (r.cause == Lock || f.Queued) {
		verb += fmt.Sprintf(", in %d turns", f.Holders)
	}
	r.text += " " + holder + " " + verb
	if r.cause == Lock || f.Queued {
		r.queue = queue{site: f.Leaf.Site, holder: name, backlog: f.Backlog}
	}
	if f.Doing.Kind == critical.Untraced || f.Doing.Place.Stack != nil && !f.Doing.Place.Stack.Own && f.Holder.Known() && f.Holder.Stack.Own && f.Doing.Kind == critical.Network {
		r.text += "." // it had yet to be asked for anything
		return r
	}
	// What many holders did in turn is not one goroutine's many calls.
	doing := *f.Doing
	if f.Holders > 1 {
		doing.Spans, doing.Waits, doing.Between = min(doing.Spans, 1), 1, nil
	}
	w.named, _ = w.chain(f.Holder)
	inner := w.ofGoroutine(&doing)
	if f.Doing.Time < f.HolderTime*6/10 {
		inner.text = "for " + percent(float64(f.Doing.Time)/float64(f.HolderTime)) + " of it " + inner.text
	}
	r.text += ", and was " + inner.text
	if doing.Place.Known() {
		r.key, r.call = inner.key, inner.call
	}
	if inner.next != "" && (doing.Kind == critical.Contended || r.cause == Channel && doing.Place.Known()) {
		r.next = inner.next
	}
	return r
}

// ofProcess words what delayed the whole process.
func (w wording) ofProcess(f *critical.Finding) reason {
	var r reason
	users, allocator := w.users(f.Users), w.allocator(f.Allocator)
	gc := func(what string) reason {
		if forcer := f.Allocator.ForcedBy; forcer.Known() {
			return reason{
				Part: Part{Kind: InCollector, What: what}, cause: Collector, text: what + ". The collection was forced by " + w.place(forcer) + ".",
				next: "Do not force a collection in " + w.name(forcer) + " while serving.",
			}
		}
		return reason{
			Part: Part{Kind: InCollector, What: what}, cause: Collector, text: what + "." + allocator,
			next: "Allocate less" + with(" in ", w.name(f.Allocator.Place)) + ", or raise GOGC or GOMEMLIMIT so that the collector runs less often.",
		}
	}
	switch f.Kind {
	case critical.Runnable:
		r = reason{Part: Part{Kind: Runnable, What: "waiting for a processor"}, cause: Crowding, key: f.Users.Place.Function()}
		r.text = r.What + "." + users
		r.next = "Bound how many goroutines run " + cmp.Or(w.name(f.Users.Place), "at once") + ", run that work as Fermata's tasks, or add processors."
		if f.Users.Idle > 0.5 {
			r.cause, r.text, r.key = BusyMachine, "ready to run while Go had a processor idle, so the kernel was slow to run its thread.", ""
			r.next = "Look at what else runs on the machine, and at the container's CPU limit."
		} else if f.Users.Collector > f.Users.Share && f.Users.Collector >= 0.3 {
			r = gc("waiting for a processor, while the garbage collector had " + percent(f.Users.Collector) + " of them")
		}
	case critical.Collecting:
		r = gc("helping the garbage collector, or waiting for it")
	case critical.WorldStopped:
		r = w.ofWorldStop(f, gc)
	case critical.Frozen:
		r = reason{Part: Part{Kind: Halted, What: "with the whole process frozen"}, cause: Frozen}
		r.text = r.What + ": Go's trace has no event in that time, not even a timer or a preemption."
		r.next = "Look outside the process: a stop signal, a debugger, a paused container or virtual machine, swapping, or a CPU quota."
	case critical.Throttled:
		r = reason{Part: Part{Kind: Halted, What: "throttled by the kernel"}, cause: Throttling}
		r.text, r.next = r.What+", because the cgroup's CPU quota had run out."+users, "Raise the container's CPU limit, or lower GOMAXPROCS to fit it, or use less CPU."
	default:
		r = reason{Part: Part{Kind: Halted, What: "without a real processor"}, cause: BusyMachine}
		r.text = r.What + ": Go had goroutines running, but the kernel gave the process far less time than that." + users
		r.next = "Look at what else runs on the machine, and at swapping and page faults."
	}
	r.key = fmt.Sprint(r.cause, r.key)
	return r
}

func (w wording) ofWorldStop(f *critical.Finding, gc func(string) reason) reason {
	if f.Stop == nil {
		return reason{Part: Part{Kind: Halted, What: "with Go's world stopped"}, cause: WorldStopped, text: "with Go's world stopped."}
	}
	what := "with Go's world stopped" + times(f.Waits) + " for " + f.Stop.Reason
	straggler := with(" The stop had to wait for ", w.place(f.Straggler))
	if straggler != "" {
		straggler += ", which could not be preempted."
	}
	if strings.HasPrefix(f.Stop.Reason, "GC") && f.Place.Stack.Calls("runtime.GC") < 0 {
		r := gc(what)
		r.text += straggler
		return r
	}
	what += with(", by ", call(f.Place)) + with(" in ", w.place(f.Place))
	return reason{
		Part: Part{Kind: Halted, What: what}, cause: WorldStopped, text: what + "." + straggler, key: f.Stop.Reason + w.identity(f.Place),
		next: "Do not call " + cmp.Or(call(f.Place), "that") + with(" in ", w.name(f.Place)) + " while serving: it stops every goroutine.",
	}
}

func (w wording) users(u critical.Users) string {
	if !u.Place.Known() || u.Share < 0.2 {
		return ""
	}
	who := fmt.Sprintf("%d %s", u.Goroutines, plural(u.Goroutines, "goroutine", "goroutines"))
	return fmt.Sprintf(" %s of the processors' time went to %s%s in %s.", percent(u.Share), who, with(" serving ", u.Request), w.place(u.Place))
}

func (w wording) allocator(a critical.Allocator) string {
	if !a.Place.Known() || a.Share < 0.25 {
		return ""
	}
	words := fmt.Sprintf(" The process was allocating %.0f MiB a second, %s of that in %s", a.PerSecond/(1<<20), percent(a.Share), w.place(a.Place))
	if a.Second.Known() && a.SecondShare >= 0.2 {
		words += fmt.Sprintf(" and %s in %s", percent(a.SecondShare), w.place(a.Second))
	}
	return words + "."
}
