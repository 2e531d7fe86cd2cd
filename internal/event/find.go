package event

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A Finder looks through a ring, time after time, for the records of certain traces.
// One goroutine uses it.
type Finder struct {
	ring     *Sink
	lastLook clock.Ticks
	unseen   map[uint64]ID // by series: the first record that no look has come to
}

// NewFinder returns a finder for a sink made by [NewRing].
func NewFinder(ring *Sink) *Finder { return &Finder{ring: ring, unseen: map[uint64]ID{}} }

// A Search is the traces that one look is for.
type Search struct {
	// Traces says of each whether all its records are wanted, or only those that came since the last look.
	Traces map[[16]byte]bool
	// Since is when the earliest of those that are wanted whole began, in Unix nanoseconds.
	Since int64
}

// Look passes on the records that s asks for, in any order. It returns the time after which the
// ring had lost no record, in Unix nanoseconds. It delays no emitter.
func (f *Finder) Look(s Search, found func(Record, ID)) (wholeAfter int64) {
	snap := f.ring.Snapshot()
	defer snap.Close()
	return f.lookIn(snap, s, found)
}

// lookIn reads each series up to the block that was its tail when the snapshot was begun. Of the
// blocks after that one the snapshot may lack any, so they are left for the next look.
func (f *Finder) lookIn(snap *Snapshot, s Search, found func(Record, ID)) (wholeAfter int64) {
	scale := clock.Sync()
	since := s.Since - int64(time.Millisecond) // the scale may have changed
	var filter traceFilter
	for id := range s.Traces {
		filter.add(binary.LittleEndian.Uint64(id[8:]))
	}
	slices.SortFunc(snap.pinned, func(a, b *block) int { return cmp.Compare(a.first, b.first) })
	var finished uint64 // the series whose tail has been read
	for _, b := range snap.pinned {
		id, series, sealed := b.first, b.first.Series(), clock.Ticks(b.sealedAt.Load())
		if series == finished || sealed != 0 && sealed < f.lastLook && scale.UnixNano(sealed) < since {
			continue
		}
		if sealed == 0 || sealed >= snap.Taken {
			finished = series
		}
		unseen := f.unseen[series]
		for words := b.words[:b.used.Load()]; len(words) > 0; id++ {
			raw := words[:words[0]&lengthMask]
			words = words[len(raw):]
			if raw[0]&flagSpan == 0 || !filter.mayHave(raw[len(raw)-2]) {
				continue
			}
			r := ownRecord(raw, scale)
			if whole, wanted := s.Traces[r.TraceID()]; whole || wanted && id >= unseen {
				found(r, id)
			}
		}
		f.unseen[series] = max(unseen, id)
	}
	f.lastLook = snap.Taken
	for _, evicted := range snap.Evicted {
		if evicted != 0 {
			wholeAfter = max(wholeAfter, scale.UnixNano(evicted))
		}
	}
	return wholeAfter
}

// A traceFilter passes over most other traces' records at the cost of one bit each.
type traceFilter [1 << 10]uint64

// bit mixes the second half of a trace id, which is the random one unless a test has counted them out.
func (f *traceFilter) bit(half uint64) (*uint64, uint64) {
	n := half * 0x9e3779b97f4a7c15 >> 48
	return &f[n/64], 1 << (n % 64)
}

func (f *traceFilter) add(half uint64) {
	word, bit := f.bit(half)
	*word |= bit
}

func (f *traceFilter) mayHave(half uint64) bool {
	word, bit := f.bit(half)
	return *word&bit != 0
}

// ownRecord copies a record as a ring holds it into memory of its own.
func ownRecord(raw []uint64, scale *clock.Scale) Record {
	words := make([]uint64, 1+len(raw)-headerWords)
	words[0] = uint64(uint32(raw[0])&^lengthMask) | uint64(copy(words[1:], raw[headerWords:]))
	start := scale.UnixNano(clock.Ticks(raw[1]))
	return Record{&allKinds()[raw[0]>>32].Schema, start, time.Duration(max(scale.UnixNano(clock.Ticks(raw[2]))-start, 0)), &words[0]}
}
