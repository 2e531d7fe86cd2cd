package event

import (
	"container/heap"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

// A Reader takes records out of a sink. One goroutine uses it at a time.
type Reader struct {
	sink    *Sink
	cursors [percpu.Max]*[Classes]cursor
	ready   cursorHeap
	arena   Arena
	cutoff  clock.Ticks // of a drain that a panic interrupted, or 0
}

// A cursor is the reader's place in a series.
type cursor struct {
	pool     *pool
	block    *block
	at, used int
	id       ID          // of the record at the cursor, or 0 unless it is a ring's; it also orders a series' blocks when times are equal
	end      clock.Ticks // of the record at the cursor
}

// NewReader returns the sink's one reader.
func NewReader(s *Sink) *Reader { return &Reader{sink: s} }

// Drain passes on every record emitted before the call, until yield returns
// false. If yield panics, the next Drain only finishes this one, so that each ends.
//
// Series are merged by end time, and records that end after the call began are
// left for the next. That keeps a goroutine's events in order even when it moves
// between series: if one ended before the cut-off, all before it were published.
func (r *Reader) Drain(yield func(Record, ID) bool) (cutoff time.Time) {
	scale := clock.Sync()
	if r.cutoff == 0 {
		r.cutoff = clock.Now()
		r.gather()
	}
	r.merge([]*clock.Scale{scale}, r.cutoff, yield)
	cutoff, r.cutoff = time.Unix(0, scale.UnixNano(r.cutoff)), 0
	return cutoff
}

// merge passes on the ready records up to cutoff, each by the scale of its time.
func (r *Reader) merge(scales []*clock.Scale, cutoff clock.Ticks, yield func(Record, ID) bool) {
	kinds, scale := allKinds(), scales[0]
	for len(r.ready) > 0 {
		c := r.ready[0]
		// A record far in the future was stamped before the counter was reset.
		if c.end > cutoff && c.end <= clock.Now()+scale.Ticks(time.Millisecond) {
			return
		}
		for len(scales) > 1 && scales[1].Anchor() <= c.end {
			scales, scale = scales[1:], scales[1]
		}
		words := c.block.words[c.at:]
		header, start := words[0], clock.Ticks(words[1])
		words = words[headerWords : header&lengthMask]
		c.at += headerWords + len(words)
		id := c.id
		if id != 0 {
			c.id++
		} else if header&flagID != 0 {
			id, words = ID(words[len(words)-1]), words[:len(words)-1]
		}
		if int(header>>32) >= len(kinds) {
			kinds = allKinds()
		}
		from := scale.UnixNano(start)
		head, body := r.arena.take(uint32(header), len(words)) // the block will be written again
		copy(body, words)
		record := Record{&kinds[header>>32].Schema, from, time.Duration(max(scale.UnixNano(c.end)-from, 0)), head}
		if !c.peek() {
			heap.Pop(&r.ready)
		} else if len(r.ready) > 1 {
			heap.Fix(&r.ready, 0)
		}
		if !yield(record, id) {
			return
		}
	}
}

// gather fills ready with the series that have a record.
func (r *Reader) gather() {
	r.ready = r.ready[:0]
	for cpu := range r.cursors {
		sh := r.sink.shards[cpu].Load()
		if sh == nil {
			continue
		}
		if r.cursors[cpu] == nil {
			r.cursors[cpu] = new([Classes]cursor)
		}
		for class := range sh.series {
			c := &r.cursors[cpu][class]
			if c.block == nil {
				c.pool, c.block = &r.sink.pools[class], sh.series[class].first.Swap(nil)
			}
			if c.block != nil && c.peek() {
				r.ready = append(r.ready, c)
			}
		}
	}
	heap.Init(&r.ready)
}

// peek moves to the next record, and reports whether there is one.
func (c *cursor) peek() bool {
	for c.at == c.used {
		next := c.block.next.Load() // before used: see invariant 2
		c.used = int(c.block.used.Load())
		if c.at < c.used {
			break
		}
		if next == nil {
			return false
		}
		c.pool.give(c.block)
		c.block, c.at, c.used = next, 0, 0
	}
	c.end = clock.Ticks(c.block.words[c.at+2])
	return true
}

type cursorHeap []*cursor

func (h cursorHeap) Len() int { return len(h) }
func (h cursorHeap) Less(i, j int) bool {
	return h[i].end < h[j].end || h[i].end == h[j].end && h[i].id < h[j].id
}
func (h cursorHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)   { *h = append(*h, c.(*cursor)) }
func (h *cursorHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
