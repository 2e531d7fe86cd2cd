package event

import (
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/wake"
)

// blockWords makes a block 64 KiB: over a thousand small records between two
// visits to the shared pool. Any record fits in one: see maxStrings.
const blockWords = 8 << 10

// budgets is how many blocks a sink may have in each class, beside one per series.
// General's 32 MiB is 20 ms of one processor's fastest output, which is how long
// Go may leave a reader waiting for its turn.
var budgets = [Classes]int{General: 512, Wait: 128, Pause: 128, Stop: 64, Span: 256}

// A Sink buffers the records that one reader wants.
type Sink struct {
	shards [percpu.Max]atomic.Pointer[shard]
	pools  [Classes]pool

	// due is signalled when a block fills, a record finds no room, or someone flushes.
	due chan struct{}

	ring      *ring         // not nil if it keeps the latest records for snapshots, and has no reader
	unsharded atomic.Uint64 // records dropped for want of a percpu index
	selection               // guarded by registry
	losses    losses
	made      clock.Ticks
}

type shard struct {
	series [Classes]series
	_      [percpu.CacheLine]byte
}

// A series is the records of one class from one percpu index, in a queue of blocks.
type series struct {
	// The writer's. It reads nothing that the reader touches.
	tail  *block
	words []uint64 // tail's
	at    int
	id    ID // of its first record

	first   atomic.Pointer[block] // handed to the reader, which takes it once
	written percpu.Counter
	dropped percpu.Counter
}

type block struct {
	used  percpu.Counter // words published
	next  atomic.Pointer[block]
	words []uint64
	ringBlock
	_ [percpu.CacheLine / 2]byte
}

type pool struct {
	free   chan *block
	unmade atomic.Int32 // what is left of the budget
}

// NewSink returns a sink that wants nothing until Select. Blocks are made as needed.
func NewSink() *Sink {
	s := &Sink{due: make(chan struct{}, 1), made: clock.Now()}
	for class, n := range budgets {
		s.pools[class].free = make(chan *block, n)
		s.pools[class].unmade.Store(int32(n))
	}
	return s
}

// seriesWithRoom returns the caller's series if its tail has room for a record, or else nil.
func (s *Sink) seriesWithRoom(cpu int, class Class, words int) *series {
	if uint(cpu) < percpu.Max {
		if sh := s.shards[cpu].Load(); sh != nil && sh.series[class].at+words <= len(sh.series[class].words) {
			return &sh.series[class]
		}
	}
	return nil
}

// next returns the place of the series' next record.
func (l *series) next(words int) []uint64 { return l.words[l.at : l.at+words] }

// nextID returns the ID of the series' next record.
func (l *series) nextID() ID { return l.id + ID(l.written.Load()) }

func (l *series) publish(words int) {
	l.at += words
	l.written.Store(l.written.Load() + 1)
	l.tail.used.Store(uint64(l.at))
}

// extend returns the caller's series with a new tail, or counts a record as dropped and
// returns nil.
func (s *Sink) extend(cpu int, class Class) *series {
	if cpu >= percpu.Max {
		s.unsharded.Add(1)
		return nil
	}
	if s.shards[cpu].Load() == nil {
		sh := new(shard)
		for class := range Classes {
			sh.series[class].id = MakeID(uint64(1+cpu*int(Classes)+int(class)), 0)
		}
		s.shards[cpu].Store(sh)
	}
	l := &s.shards[cpu].Load().series[class]
	var b *block
	switch {
	case s.ring != nil:
		b = s.ring.replace(l, class)
	case l.tail == nil:
		b = newBlock()
		l.first.Store(b)
	default:
		b = s.pools[class].take()
		if b != nil {
			l.tail.next.Store(b)
		}
		wake.Signal(s.due)
	}
	if b == nil {
		l.dropped.Store(l.dropped.Load() + 1)
		return nil
	}
	if s.ring == nil {
		// The block is in its reader's cache. Clearing takes it over in one sweep, where the
		// records would each wait for a line: 10 ns apiece between distant cores.
		clear(b.words)
	}
	l.tail, l.words, l.at = b, b.words, 0
	return l
}

func newBlock() *block { return &block{words: make([]uint64, blockWords)} }

func (p *pool) take() *block {
	select {
	case b := <-p.free:
		return b
	default:
	}
	for n := p.unmade.Load(); n > 0; n = p.unmade.Load() {
		if p.unmade.CompareAndSwap(n, n-1) {
			return newBlock()
		}
	}
	return nil
}

// give cannot block: each block given was replaced in its series by one taken.
func (p *pool) give(b *block) {
	b.used.Store(0)
	b.next.Store(nil)
	p.free <- b
}

// Trim lets one spare block of each class go, so that a burst's memory is given back.
func (s *Sink) Trim() {
	const spare = 4
	for i := range s.pools {
		if p := &s.pools[i]; len(p.free) > spare && p.take() != nil {
			p.unmade.Add(1)
		}
	}
}

// Counts returns how many records were buffered, and how many found no room.
func (s *Sink) Counts() (written, dropped uint64) {
	dropped = s.unsharded.Load()
	for i := range s.shards {
		if sh := s.shards[i].Load(); sh != nil {
			for class := range sh.series {
				written += sh.series[class].written.Load()
				dropped += sh.series[class].dropped.Load()
			}
		}
	}
	return written, dropped
}
