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
	Worker    Worker
	Stack     uint64 // a stack's word: see Record.StackAt
	Span      [spanWords]uint64
	SpanFlags byte   // sampled, random and remote, from the lowest bit
	State     string // the span's tracestate
}

// Extras stores the record's extras in x, and reports whether it has any.
func (r Record) Extras(x *Extras) bool {
	flags := r.flags()
	if flags&(flagWorker|flagStack|flagSpan) == 0 {
		return false
	}
	*x = Extras{Worker: r.contextWorker(), Stack: r.stackWord(), State: r.state()}
	if flags&flagSpan != 0 {
		x.Span = [spanWords]uint64(r.body()[len(r.body())-spanWords:])
		x.SpanFlags = byte(flags & spanFlags / flagSampled)
	}
	return true
}

// measure returns the flags of a record from a file that has these extras, and the words they take.
func (x *Extras) measure() (flags uint32, words int) {
	if x.Worker.ID != 0 {
		flags, words = flagWorker, x.Worker.words()
	}
	if x.Stack != 0 {
		flags, words = flags|flagStack, words+1
	}
	if x.Span[2] == 0 {
		return flags, words
	}
	if x.State != "" {
		flags, words = flags|flagState, words+(len(x.State)+7)/8+1
	}
	return flags | flagSpan | uint32(x.SpanFlags)*flagSampled&spanFlags, words + spanWords
}

// put writes what follows the first n words of body.
func (x *Extras) put(body []uint64, n int, flags uint32) {
	if flags&flagWorker != 0 {
		n = x.Worker.put(body, n)
	}
	if flags&flagStack != 0 {
		body[n] = x.Stack
		n++
	}
	if flags&flagState != 0 {
		n = putStateWord(body, n, copy(asBytes(body)[8*n:], x.State))
	}
	if flags&flagSpan != 0 {
		copy(body[n:], x.Span[:])
	}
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
		var extra int
		flags, extra = x.measure()
		size += extra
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
		x.put(body, n, flags)
	}
	return Record{schema, start, length, head}
}

// Clone returns a copy that pins no other record's memory. One from a file loses its stacks.
func (r Record) Clone() Record {
	r.head = &append([]uint64{*r.head}, r.body()...)[0]
	if r.schema.Bare != nil {
		r.schema = r.schema.Bare
	}
	return r
}

// Size returns about how many bytes a clone takes.
func (r Record) Size() int { return 40 + 8*len(r.body()) }
