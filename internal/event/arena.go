package event

import "time"

// slabWords is how much memory records share, and so the most that keeping one
// small record can pin.
const slabWords = 2 << 10

// An Arena gives records memory that is never written again.
type Arena struct {
	slab []uint64
	used int
}

// take returns a record's head, and the body after it.
func (a *Arena) take(flags uint32, words int) (head *uint64, body []uint64) {
	if a.used+words >= len(a.slab) {
		a.slab, a.used = make([]uint64, max(slabWords, words+1)), 0
	}
	taken := a.slab[a.used:][:words+1]
	a.used += len(taken)
	taken[0] = uint64(flags&^lengthMask) | uint64(words)
	return &taken[0], taken[1:]
}

// Extras are the parts of a record that not all have. Zero means none.
type Extras struct {
	Worker     Worker
	Stack      uint64 // as from Record.StackIndex
	Span       [spanWords]uint64
	TraceFlags byte
}

// Extras stores the record's extras in x, and reports whether it has any.
func (r Record) Extras(x *Extras) bool {
	if r.flags()&(flagWorker|flagStack|flagSpan) == 0 {
		return false
	}
	*x = Extras{Worker: r.contextWorker(), Stack: r.StackIndex()}
	if r.flags()&flagSpan != 0 {
		x.Span, x.TraceFlags = [spanWords]uint64(r.body()[len(r.body())-spanWords:]), byte(r.flags()&(flagSampled|flagRandom)/flagSampled)
	}
	return true
}

// Assemble makes a record from its parts, which it copies. words is as from
// Record.Words, and texts has a string for each String field. x may be nil.
func (a *Arena) Assemble(schema *Schema, start int64, length time.Duration, words []uint64, texts [][]byte, x *Extras) Record {
	flags, bytes := uint32(0), 0
	for _, text := range texts {
		bytes += len(text)
	}
	n := len(words) + (bytes+7)/8
	size := n
	if x != nil {
		if x.Worker.ID != 0 {
			flags, size = flags|flagWorker, size+x.Worker.words()
		}
		if x.Stack != 0 {
			flags, size = flags|flagStack, size+1
		}
		if x.Span[2] != 0 {
			flags, size = flags|flagSpan|uint32(x.TraceFlags&3)*flagSampled, size+spanWords
		}
	}
	head, body := a.take(flags, size)
	for i, word := range words { //nolint:staticcheck // too few to pay for a call of copy
		body[i] = word
	}
	for i, offset := 0, 8*len(words); len(texts) > 0; i++ {
		if f := &schema.Fields[i]; f.Type == String {
			body[f.Word] = uint64(offset)<<32 | uint64(copy(asBytes(body)[offset:], texts[0]))
			offset, texts = offset+len(texts[0]), texts[1:]
		}
	}
	if size > n {
		putExtras(body, n, flags, &x.Worker, x.Stack, &x.Span)
	}
	return Record{schema, start, length, head}
}

// Clone returns a copy that pins no other record's memory.
func (r Record) Clone() Record {
	r.head = &append([]uint64{*r.head}, r.body()...)[0]
	return r
}
