package timeline

import (
	"encoding/binary"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/trace"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A StackID is one of a timeline's stacks. Zero is the stack with no frames.
type StackID uint32

// A Stack is frames, innermost first, and what the timeline knows of the waits there.
type Stack struct {
	ID        StackID
	Frames    []stack.Frame
	Primitive Primitive

	Wakes        []Wake // in order
	Shortest     int64  // of its waits
	EndedByTimer bool   // a wait here has been, or by the network
	woke         []StackID
	ranAt        StackID // see [Stacks.ranAt]; 0 until that is asked

	// These are set by [Stacks.Classify].
	// Named is the frames to tell a person of: the program's own, or else its dependencies', or else Go's.
	Named []int
	Own   bool   // those are the program's own
	Site  string // stacks that wait or release at the same line of the program share it
}

// Has reports whether a function is in the stack.
func (s *Stack) Has(function string) bool {
	return slices.ContainsFunc(s.Frames, func(f stack.Frame) bool { return f.Function == function })
}

// Calls returns the innermost frame whose function has the prefix, or -1.
func (s *Stack) Calls(prefix string) int {
	return slices.IndexFunc(s.Frames, func(f stack.Frame) bool { return strings.HasPrefix(f.Function, prefix) })
}

// Function returns the innermost named function, or "".
func (s *Stack) Function() string {
	if len(s.Named) == 0 {
		return ""
	}
	return s.Frames[s.Named[0]].Function
}

// Innermost returns the innermost function that is not the runtime's or package sync's, or "".
func (s *Stack) Innermost() string {
	if i := slices.IndexFunc(s.Frames, func(f stack.Frame) bool { return !isPlumbing(f.Function) }); i >= 0 {
		return s.Frames[i].Function
	}
	return ""
}

// IsIdle reports whether the stack is that of a worker that waits for its next job, in its outermost function.
func (s *Stack) IsIdle() bool {
	return len(s.Named) == 1 && (s.Primitive == Receive || s.Primitive == Select) && s.Named[0] <= 2
}

// maxStacks bounds the table. Later stacks count as having no frames.
const maxStacks = 1 << 19

// Stacks is a timeline's table of stacks.
type Stacks struct {
	all        []*Stack
	byAddress  map[string]StackID
	texts      map[string]string
	module     string
	mainPrefix string // of the main module's files, if that was built from the module cache
	classified int
	bySite     map[string][]*Stack
	callers    map[string]string // of each named function; "*" if it has several
	between    map[[2]StackID]*Stack
	key        []byte
}

func newStacks(module string) Stacks {
	return Stacks{
		all: []*Stack{{}}, byAddress: map[string]StackID{}, texts: map[string]string{}, module: module,
		classified: 1, bySite: map[string][]*Stack{}, callers: map[string]string{}, between: map[[2]StackID]*Stack{},
	}
}

// Stack returns the stack with an id.
func (t *Stacks) Stack(id StackID) *Stack { return t.all[id] }

// HasStack reports whether matches is true of any stack.
func (t *Stacks) HasStack(matches func(*Stack) bool) bool { return slices.ContainsFunc(t.all, matches) }

func (t *Stacks) intern(s trace.Stack) StackID {
	t.key = t.key[:0]
	for f := range s.Frames() {
		t.key = binary.AppendUvarint(binary.AppendUvarint(t.key, f.PC), f.Line)
	}
	id, known := t.byAddress[string(t.key)]
	if known || len(t.key) == 0 || len(t.all) == maxStacks {
		return id
	}
	added := &Stack{ID: StackID(len(t.all)), Shortest: math.MaxInt64}
	for f := range s.Frames() {
		if !stack.Generated(f.Func) {
			added.Frames = append(added.Frames, stack.Frame{Function: t.share(f.Func), File: t.share(f.File), Line: int(f.Line)})
		}
		if before, _, versioned := strings.Cut(f.File, "@v"); versioned && strings.HasPrefix(f.Func, "main.") {
			t.mainPrefix = before + "@v"
		}
	}
	added.Primitive = added.findPrimitive()
	t.all, t.byAddress[string(t.key)] = append(t.all, added), added.ID
	return added.ID
}

// ranAt returns where a goroutine was running that was preempted at a stack. Where a signal cannot stop it, as
// in a long copy, it stops on entering the next function, which has then had no part in the time.
func (t *Stacks) ranAt(id StackID) StackID {
	s := t.all[id]
	if s.ranAt != 0 {
		return s.ranAt
	}
	s.ranAt = id
	if len(s.Frames) > 1 && !isPlumbing(s.Frames[0].Function) && len(t.all) < maxStacks {
		s.ranAt = StackID(len(t.all))
		t.all = append(t.all, &Stack{ID: s.ranAt, Frames: s.Frames[1:], Shortest: math.MaxInt64})
	}
	return s.ranAt
}

// Between returns the calls that a goroutine was in all the way from one stack to another, if any is the
// program's own. Otherwise it returns the second stack.
func (t *Stacks) Between(from, to StackID) *Stack {
	key := [2]StackID{from, to}
	if known := t.between[key]; known != nil {
		return known
	}
	a, b, common := t.all[from].Frames, t.all[to].Frames, 0
	for common < min(len(a), len(b)) && a[len(a)-1-common].Function == b[len(b)-1-common].Function {
		common++
		if a[len(a)-common].Line != b[len(b)-common].Line {
			break
		}
	}
	s := t.all[to]
	if frames := b[len(b)-common:]; common < len(b) && slices.ContainsFunc(frames, t.isOwn) && len(t.all) < maxStacks {
		s = &Stack{ID: StackID(len(t.all)), Frames: frames, Shortest: math.MaxInt64}
		t.all = append(t.all, s)
		t.Classify()
	}
	if len(t.between) < maxStacks {
		t.between[key] = s
	}
	return s
}

// share keeps one copy of a text, which each generation has its own of.
func (t *Stacks) share(text string) string {
	if shared, known := t.texts[text]; known {
		return shared
	}
	t.texts[text] = text
	return text
}

// maxWoke bounds what is remembered of a stack that wakes goroutines of every kind.
const maxWoke = 64

func (t *Stacks) noteRelease(release, wait StackID) {
	if s := t.all[release]; release != 0 && len(s.woke) < maxWoke && !slices.Contains(s.woke, wait) {
		s.woke = append(s.woke, wait)
	}
}

// libraries are dependencies however the program was built.
var libraries = []string{"golang.org/x/", "google.golang.org/", "go.opentelemetry.io/", "go.uber.org/", "github.com/felixge/httpsnoop"}

func (t *Stacks) isOwn(f stack.Frame) bool {
	inModule := t.module != "" && (strings.HasPrefix(f.Function, t.module+".") || strings.HasPrefix(f.Function, t.module+"/"))
	switch {
	case stack.Own(f.Function):
		return false
	case inModule || strings.HasPrefix(f.Function, "main."):
		return true
	case stack.Standard(f.Function) || slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) }):
		return false
	}
	return t.mainPrefix != "" && strings.HasPrefix(f.File, t.mainPrefix) || !strings.Contains(f.File, "@v") && !strings.Contains(f.File, "/vendor/")
}

// Classify works out whose the frames are, in the stacks that have come since the last call.
func (t *Stacks) Classify() {
	for _, s := range t.all[t.classified:] {
		s.name(t.isOwn)
		s.Own = len(s.Named) > 0
		// A database's driver is no concern of whoever made the query, even if it is the program's own.
		if sql := s.Calls("database/sql."); s.Own && sql >= 0 && sql < s.Named[len(s.Named)-1] {
			s.Named = slices.DeleteFunc(s.Named, func(i int) bool { return i < sql })
		}
		s.name(func(f stack.Frame) bool { return !stack.Standard(f.Function) })
		s.name(func(f stack.Frame) bool { return !isPlumbing(f.Function) })
		s.name(func(stack.Frame) bool { return true })
		if len(s.Named) == 0 {
			continue
		}
		f := s.Frames[s.Named[0]]
		s.Site = fmt.Sprint(f.Function, ":", f.Line, ":", s.Primitive)
		t.bySite[s.Site] = append(t.bySite[s.Site], s)
		for i := 0; i+1 < len(s.Named); i++ {
			function, caller := s.Frames[s.Named[i]].Function, s.Frames[s.Named[i+1]].Function
			if known, ok := t.callers[function]; ok && known != caller {
				caller = "*"
			}
			t.callers[function] = caller
		}
	}
	t.classified = len(t.all)
}

// name sets the named frames, unless there are some already.
func (s *Stack) name(named func(stack.Frame) bool) {
	if len(s.Named) > 0 {
		return
	}
	for i, f := range s.Frames {
		if named(f) {
			s.Named = append(s.Named, i)
		}
	}
}

// Rivals returns the stacks whose waits seem to be for the same thing as those at s: all at its site, and
// all of its kind that are woken from where those are. A trace gives no address of a lock or a channel.
func (t *Stacks) Rivals(s *Stack) []*Stack {
	sites, releases := map[string]bool{s.Site: true}, map[StackID]bool{}
	for _, own := range t.bySite[s.Site] {
		for _, wake := range own.Wakes {
			releases[wake.WakerStack] = true
		}
	}
	for release := range releases {
		if t.all[release].Calls("context.") >= 0 { // a cancellation wakes whatever waits
			continue
		}
		for _, id := range t.all[release].woke {
			if other := t.all[id]; other.Primitive == s.Primitive || other.Primitive.IsLock() && s.Primitive.IsLock() {
				sites[other.Site] = true
			}
		}
	}
	var rivals []*Stack
	for site := range sites {
		rivals = append(rivals, t.bySite[site]...)
	}
	slices.SortFunc(rivals, func(a, b *Stack) int { return int(a.ID) - int(b.ID) })
	return rivals
}

// maxCallers is how many callers a place names at most.
const maxCallers = 3

// Chain returns one of a stack's named frames, and the callers that are worth naming with it: each further one
// while the last is called from several, the one for which a library called back, and otherwise the
// next unless that has no name. The first specific of them are those without which the place is ambiguous.
func (t *Stacks) Chain(s *Stack, named int) (chain []stack.Frame, specific int) {
	if named >= len(s.Named) {
		return nil, 0
	}
	chain, specific = []stack.Frame{s.Frames[s.Named[named]]}, 1
	for i := named + 1; i < len(s.Named) && len(chain) <= maxCallers && s.Own; i++ {
		last, f, between := chain[len(chain)-1], s.Frames[s.Named[i]], s.Frames[s.Named[i-1]+1:s.Named[i]]
		shared := t.callers[last.Function] == "*"
		switch {
		case slices.ContainsFunc(between, isServing):
			return chain, specific
		case f.Function == last.Function:
		case shared || IsClosure(last.Function) && strings.HasPrefix(last.Function, f.Function+"."):
			chain = append(chain, f)
			specific = len(chain)
		case len(between) > 0 || len(chain) == 1 && !IsClosure(f.Function):
			chain = append(chain, f)
		default:
			return chain, specific
		}
	}
	return chain, specific
}

var closure = regexp.MustCompile(`\.(func)?\d+$|-range\d+$`) // one in an inlined function has only a number

// IsClosure reports whether a function has no name of its own.
func IsClosure(function string) bool { return closure.MatchString(function) }

// isServing reports whether a frame passes a request from middleware to a handler.
func isServing(f stack.Frame) bool {
	return strings.HasSuffix(f.Function, ".ServeHTTP") || strings.HasPrefix(f.Function, "google.golang.org/grpc.getChain")
}

// inlinedClosure matches the name of a closure whose function was inlined in others: the package, those others, and then its own.
var inlinedClosure = regexp.MustCompile(`^(\w+\.)?(?:.*\.(?:func)?\d+|.*\(\*?\w+\)\.\w+)\.((?:\(\*?\w+\)\.)?[A-Za-z_]\w*)\.(?:func)?(\d+)$`)

// Describe returns such as "query (db.go:12)".
func Describe(f stack.Frame) string {
	name := stack.ShortName(f.Function)
	if match := inlinedClosure.FindStringSubmatch(name); match != nil && !IsClosure("."+match[2]) {
		name = match[1] + match[2] + ".func" + match[3]
	}
	return fmt.Sprintf("%s (%s:%d)", strings.TrimPrefix(name, "main."), path.Base(f.File), f.Line)
}
