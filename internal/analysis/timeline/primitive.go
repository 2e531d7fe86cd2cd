package timeline

import "strings"

// A Primitive is what a goroutine waits on.
type Primitive uint8

// The primitives.
const (
	Unknown Primitive = iota
	Mutex
	ReadLock
	WriteLock
	Once
	FileLock // the lock that lets one goroutine at a time use a file or a connection
	Cond
	WaitGroup
	SharedCall // of package singleflight
	Send
	Receive
	Select
	Semaphore
	DatabasePool
	ConnectionPool
	Sleep
	Network
	Collector
	Suspended // by the runtime, for a look at its stack
)

// IsLock reports whether one goroutine has it at a time, or readers do together.
func (p Primitive) IsLock() bool { return p >= Mutex && p <= FileLock }

// IsPool reports whether it is known to be one of a number of things that goroutines take and give back.
func (p Primitive) IsPool() bool { return p >= Semaphore && p <= ConnectionPool }

// reasons are the trace's own words.
var reasons = map[string]Primitive{
	"network": Network, "sleep": Sleep, "select": Select, "chan send": Send, "chan receive": Receive, "sync.(*Cond).Wait": Cond,
	"GC mark assist wait for work": Collector, "wait until GC ends": Collector, "GC weak to strong wait": Collector, "preempted": Suspended,
}

// primitives are the functions that wait. A trace names Go's private ones, which change between releases;
// if one does, the reason still gives the plainer kind.
var primitives = map[string]Primitive{
	"sync.(*Mutex).Lock": Mutex, "sync.(*RWMutex).RLock": ReadLock, "sync.(*RWMutex).Lock": WriteLock, "internal/poll.(*fdMutex).rwlock": FileLock,
	"sync.(*Cond).Wait": Cond, "sync.(*WaitGroup).Wait": WaitGroup, "time.Sleep": Sleep, "internal/poll.runtime_pollWait": Network,
	"runtime.chansend1": Send, "runtime.chanrecv1": Receive, "runtime.chanrecv2": Receive, "runtime.selectgo": Select,
}

// refinements are callers that say more of a wait than the function that they call.
var refinements = map[string]Primitive{
	"sync.(*RWMutex).Lock": WriteLock, "sync.(*Once).doSlow": Once,
	"database/sql.(*DB).conn": DatabasePool, "net/http.(*Transport).getConn": ConnectionPool,
	"golang.org/x/sync/singleflight.(*Group).Do":      SharedCall,
	"golang.org/x/sync/semaphore.(*Weighted).Acquire": Semaphore,
}

// findPrimitive returns what a goroutine that waits at the stack waits on.
func (s *Stack) findPrimitive() Primitive {
	for i, f := range s.Frames {
		p, waits := primitives[f.Function]
		if waits && i+1 < len(s.Frames) && refinements[s.Frames[i+1].Function] != Unknown {
			return refinements[s.Frames[i+1].Function]
		}
		if waits || !isPlumbing(f.Function) {
			return p
		}
	}
	return Unknown
}

// isPlumbing reports whether a function is part of how Go waits, locks and calls the kernel.
func isPlumbing(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "sync.") || strings.HasPrefix(function, "internal/")
}

// PrimitiveOf returns what a segment waits on.
func (t *Timeline) PrimitiveOf(s *Segment) Primitive {
	if s.Reason >= Sleep {
		return s.Reason
	}
	if p := t.Stack(s.Stack).Primitive; p != Unknown {
		return p
	}
	return s.Reason
}
