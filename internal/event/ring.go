package event

import (
	"cmp"
	"container/heap"
	"slices"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

// A ring keeps a sink's latest records. An emitter that needs a block takes the oldest
// of the class that is furthest over its share, so the ring needs no goroutine, cannot
// fall behind, and gives one class all the room that the others do not use.
//
// A block belongs to a series until it is sealed, and then to its class's queue. A
// snapshot pins blocks; an emitter reuses only one that is not pinned, and otherwise
// leaves it to the snapshot and makes another.
//
// An emitter seals and counts its block before it takes one. So once all are made, the
// counts add up to more than size, some class is over its share, and none is taken below it.
type ring struct {
	size    int // blocks, beside each series' current one
	unmade  atomic.Int32
	sealed  [Classes]chan *block
	counts  [Classes]atomic.Int32   // of sealed blocks that no emitter has claimed
	blocks  []atomic.Pointer[block] // all there are, for snapshots
	slots   atomic.Int32            // of blocks, in use
	evicted [Classes]atomic.Int64   // the Ticks before which a class may have lost records
}

// shares is the sixteenths of a ring that each class can count on.
var shares = [Classes]int{General: 4, Wait: 3, Pause: 2, Stop: 3, Span: 4}

type ringBlock struct {
	pins     atomic.Int32 // recycling while it is being made ready for a series
	first    ID           // of its first record; written while recycling
	slot     int
	sealedAt atomic.Int64 // Ticks; 0 while it is a series' tail
}

const recycling = -1

// MinRing gives the smallest share two blocks.
const MinRing = 16 * blockWords * 8

// NewRing returns a sink that keeps about size bytes of its latest records.
func NewRing(size int64) *Sink {
	r := &ring{size: int(size / (blockWords * 8))}
	r.unmade.Store(int32(r.size))
	r.blocks = make([]atomic.Pointer[block], r.size+percpu.Max*int(Classes))
	for class := range r.sealed {
		r.sealed[class] = make(chan *block, r.size+percpu.Max)
	}
	return &Sink{ring: r, made: clock.Now()}
}

// replace seals the series' tail and returns its next.
func (r *ring) replace(l *series, class Class) *block {
	if l.tail != nil {
		l.tail.sealedAt.Store(int64(clock.Now()))
		r.sealed[class] <- l.tail // there is room for one more from each emitter
		r.counts[class].Add(1)
	}
	var b *block
	if l.tail == nil || r.unmade.Load() > 0 && r.unmade.Add(-1) >= 0 {
		b = newBlock()
		b.slot = int(r.slots.Add(1) - 1)
	} else {
		b = r.evict()
		if !b.pins.CompareAndSwap(0, recycling) { // a snapshot has it
			slot := b.slot
			b = newBlock()
			b.slot = slot
		}
	}
	b.first = l.nextID()
	b.used.Store(0)
	b.sealedAt.Store(0)
	b.pins.Store(0)
	r.blocks[b.slot].Store(b)
	return b
}

// evict goes round again only if another emitter has got its block meanwhile.
func (r *ring) evict() *block {
	for {
		var victim Class
		var count, excess int32
		for class := range Classes {
			n := r.counts[class].Load()
			if over := n - int32(r.size*shares[class]/16); over > excess {
				victim, count, excess = class, n, over
			}
		}
		if excess == 0 || !r.counts[victim].CompareAndSwap(count, count-1) {
			continue
		}
		b := <-r.sealed[victim] // it was sent before it was counted
		for horizon := &r.evicted[victim]; ; {
			if old := horizon.Load(); old >= b.sealedAt.Load() || horizon.CompareAndSwap(old, b.sealedAt.Load()) {
				return b
			}
		}
	}
}

// A Snapshot is the records that a ring held at one time. It must be closed.
type Snapshot struct {
	Taken   clock.Ticks
	Evicted [Classes]clock.Ticks // before which a class has lost records; 0 if it has not
	pinned  []*block
}

// Snapshot pins the records emitted before the call. It delays no emitter.
func (s *Sink) Snapshot() *Snapshot {
	r := s.ring
	snap := &Snapshot{Taken: clock.Now()}
	for i := range r.slots.Load() {
		b := r.blocks[i].Load()
		for b != nil {
			n := b.pins.Load()
			if n == recycling {
				break
			}
			if b.pins.CompareAndSwap(n, n+1) {
				snap.pinned = append(snap.pinned, b)
				break
			}
		}
	}
	for class := range r.evicted { // last, so that it covers blocks that went meanwhile
		snap.Evicted[class] = clock.Ticks(r.evicted[class].Load())
	}
	return snap
}

// KeepLatest lets go of all but about so many bytes, if there are twice as many. Each series keeps its latest.
func (snap *Snapshot) KeepLatest(bytes int) {
	blocks := bytes / (8 * blockWords)
	if len(snap.pinned) <= 2*blocks {
		return
	}
	bySeries := map[uint64][]*block{}
	for _, b := range snap.pinned {
		bySeries[b.first.Series()] = append(bySeries[b.first.Series()], b)
	}
	snap.pinned = nil
	for number, own := range bySeries {
		slices.SortFunc(own, func(a, b *block) int { return cmp.Compare(a.first, b.first) })
		older := max(len(own)-max(blocks/len(bySeries), 2), 0)
		for _, b := range own[:older] {
			class := (number - 1) % uint64(Classes)
			snap.Evicted[class] = max(snap.Evicted[class], clock.Ticks(b.sealedAt.Load())) // it has successors, so it is sealed
			b.pins.Add(-1)
		}
		snap.pinned = append(snap.pinned, own[older:]...)
	}
}

// Each passes on the records in order, until yield returns false. scales are those that
// have been in use, oldest first.
func (snap *Snapshot) Each(scales []*clock.Scale, yield func(Record, ID) bool) {
	var r Reader
	for _, b := range snap.pinned {
		if c := (&cursor{block: b, id: b.first}); c.peek() {
			r.ready = append(r.ready, c)
		}
	}
	heap.Init(&r.ready)
	r.merge(scales, snap.Taken, yield)
}

// Close lets the ring reuse the snapshot's blocks.
func (snap *Snapshot) Close() {
	for _, b := range snap.pinned {
		b.pins.Add(-1)
	}
	snap.pinned = nil
}
