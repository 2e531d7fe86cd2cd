package label

import (
	"bytes"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Snapshot holds the stacks of all labelled goroutines at one instant.
type Snapshot struct {
	byWorker, byOuter map[ID][]*group
	stacks            map[string]*stack.Stack // by a group's addresses
}

// A group is the goroutines that have one stack and one set of labels.
type group struct {
	count     int
	addresses string
}

// Take profiles the process's goroutines. It calls taken as soon as it knows that
// the instant has passed, which can be long before it returns.
func Take(taken func()) *Snapshot {
	p := &parser{taken: taken, snapshot: &Snapshot{
		byWorker: map[ID][]*group{}, byOuter: map[ID][]*group{}, stacks: map[string]*stack.Stack{},
	}}
	_ = pprof.Lookup("goroutine").WriteTo(p, 1) // fails only if p does
	return p.snapshot
}

// Stack returns the stack of the goroutine that wears id, or nil if that is not certain.
//
// Goroutines inherit labels, so the label alone is not proof. anchor names a
// function that is on the wearer's stack and not on its children's.
func (s *Snapshot) Stack(id ID, anchor stack.Function) *stack.Stack {
	// The wearer may have put on another tag, and then shows this one as its outer.
	if !stack.Own(string(anchor)) {
		found, _ := s.find(slices.Concat(s.byWorker[id], s.byOuter[id]), anchor, 1)
		return found
	}
	// The library's anchors put on a tag, so a child has a frame of one only for its own.
	found, n := s.find(s.byWorker[id], anchor, 1)
	if n == 0 {
		found, _ = s.find(s.byOuter[id], anchor, 2)
	}
	return found
}

// find counts the goroutines that may have anchor on their stack so many times,
// and returns the stack if there is exactly one.
func (s *Snapshot) find(groups []*group, anchor stack.Function, times int) (found *stack.Stack, n int) {
	for _, g := range groups {
		if candidate := s.stackOf(g); stack.Count(candidate.Frames(), anchor) >= times || g.cut() {
			found, n = candidate, n+g.count
		}
	}
	if n != 1 {
		return nil, n
	}
	return found, n
}

// cut reports whether the profile left out the outermost frames, as it does past a depth that GODEBUG can set.
func (g *group) cut() bool {
	addresses := strings.TrimSpace(g.addresses)
	pc, _ := strconv.ParseUint(addresses[strings.LastIndexByte(addresses, ' ')+1:], 0, 64) // 0 names no function
	return runtime.FuncForPC(uintptr(pc)).Name() != "runtime.goexit"
}

func (s *Snapshot) stackOf(g *group) *stack.Stack {
	if s.stacks[g.addresses] == nil {
		var addresses []uintptr
		for word := range strings.FieldsSeq(g.addresses) {
			address, _ := strconv.ParseUint(word, 0, 64) // 0 names no frame
			addresses = append(addresses, uintptr(address))
		}
		s.stacks[g.addresses] = stack.FromAddresses(addresses, stack.TrimNothing)
	}
	return s.stacks[g.addresses]
}

// A parser reads the profile's text as it is written, without keeping it. It needs
// two kinds of line:
//
//	3 @ 0x4711 0x4812
//	# labels: {"fermata.worker":"7", "tenant":"a"}
type parser struct {
	snapshot *Snapshot
	taken    func()
	partial  []byte
	last     *group
}

func (p *parser) Write(b []byte) (int, error) {
	if p.taken != nil {
		p.taken()
		p.taken = nil
	}
	for line := range bytes.Lines(b) {
		p.partial = append(p.partial, line...)
		if line[len(line)-1] == '\n' {
			p.line(p.partial)
			p.partial = p.partial[:0]
		}
	}
	return len(b), nil
}

func (p *parser) line(line []byte) {
	if labels, ok := bytes.CutPrefix(line, []byte("# labels: ")); ok && p.last != nil {
		p.index(p.snapshot.byWorker, labels, workerKey)
		p.index(p.snapshot.byOuter, labels, outerKey)
	} else if count, addresses, ok := bytes.Cut(line, []byte(" @ ")); ok && line[0] != '#' {
		n, _ := strconv.Atoi(string(count))
		p.last = &group{n, string(addresses)}
	}
}

// index cannot be misled by the host's labels, in which quotes are escaped.
func (p *parser) index(by map[ID][]*group, labels []byte, key string) {
	_, rest, _ := bytes.Cut(labels, slices.Concat([]byte(`"`), []byte(key), []byte(`":"`)))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	if id, err := strconv.ParseUint(string(value), 10, 64); err == nil {
		by[ID(id)] = append(by[ID(id)], p.last)
	}
}
