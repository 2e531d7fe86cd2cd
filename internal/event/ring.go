package event

import (
	"container/heap"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/clock"
	"github.com/fermata-go/fermata/internal/percpu"
)

// A ring keeps a sink's latest records. An emitter that needs a block takes the oldest
// of the class that is furthest over its share, so the ring needs no goroutine, cannot
// fall behind, and gives one class all the room that the others do not use.
//
// A block belongs to a lane until it is sealed, and then to its class's queue. A
// snapshot pins blocks; an emitter reuses only one that is not pinned, and otherwise
// leaves it to the snapshot and makes another.
type ring struct {
	size    int // blocks, beside each lane's current one
	unmade  atomic.Int32
	sealed  [Classes]chan *block
	blocks  []atomic.Pointer[block] // all there are, for snapshots
	slots   atomic.Int32            // of blocks, in use
	evicted [Classes]atomic.Int64   // the Ticks before which a class may have lost records
}

// shares is the sixteenths of a ring that each class can count on.
var shares = [Classes]int{General: 8, Wait: 3, Pause: 2, Stop: 3}

type ringBlock struct {
	pins     atomic.Int32 // recycling while it is being made ready for a lane
	order    uint64       // written while recycling
	slot     int
	sealedAt clock.Ticks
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
		r.sealed[class] = make(chan *block, r.size)
	}
	return &Sink{ring: r, made: clock.Now()}
}

// replace seals the lane's tail and returns its next, or nil if there is none to be had.
func (r *ring) replace(l *lane, class Class, words int) *block {
	var b *block
	if l.tail == nil || r.unmade.Load() > 0 && r.unmade.Add(-1) >= 0 {
		b = &block{ringBlock: ringBlock{slot: int(r.slots.Add(1) - 1)}}
	} else if b = r.evict(); b == nil {
		return nil
	} else if !b.pins.CompareAndSwap(0, recycling) {
		b = &block{words: make([]uint64, len(b.words)), ringBlock: ringBlock{slot: b.slot}}
	}
	// A block that grows for a large record takes the place of as many others.
	for n := max(len(b.words), blockWords); n < words; n += blockWords {
		if r.unmade.Load() <= 0 || r.unmade.Add(-1) < 0 {
			if other := r.evict(); other != nil {
				r.blocks[other.slot].Store(nil)
			}
		}
	}
	b.fit(words).order = l.count
	b.used.Store(0)
	b.pins.Store(0)
	r.blocks[b.slot].Store(b)
	if l.tail != nil {
		l.tail.sealedAt = clock.Now()
		r.sealed[class] <- l.tail // there is room: a block was taken for each one sealed
	}
	return b
}

func (r *ring) evict() *block {
	for range Classes {
		victim, excess := Classes, 0
		for class := range Classes {
			n := len(r.sealed[class])
			if over := n - r.size*shares[class]/16; n > 0 && (victim == Classes || over > excess) {
				victim, excess = class, over
			}
		}
		if victim == Classes {
			return nil
		}
		select {
		case b := <-r.sealed[victim]:
			for horizon := &r.evicted[victim]; ; {
				if old := horizon.Load(); old >= int64(b.sealedAt) || horizon.CompareAndSwap(old, int64(b.sealedAt)) {
					return b
				}
			}
		default: // another emitter took it
		}
	}
	return nil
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

// Each passes on the records in order, until yield returns false. scales are those that
// have been in use, oldest first.
func (snap *Snapshot) Each(scales []*clock.Scale, yield func(Record) bool) {
	var r Reader
	for _, b := range snap.pinned {
		if c := (&cursor{block: b, order: b.order}); c.peek() {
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
