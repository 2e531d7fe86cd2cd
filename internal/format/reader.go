package format

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

// The limits of a chunk's tables.
const (
	maxInfo   = 1 << 20
	maxTypes  = 1 << 16 // also in all that one Reader reads
	maxStacks = 1 << 16
	maxText   = event.MaxString + len(event.CutMark)
)

// A Reader reads recordings one after another, and gives each type one index in all of them.
type Reader struct {
	// OnChunk, if not nil, is called before a chunk's records. It returns false to end the reading.
	OnChunk func(*Info) bool

	indexes map[string]int // by a type's bytes
	arena   event.Arena
}

// Read passes on the records of every whole chunk, until yield returns false. It then
// returns nil, and otherwise an error if any part of the stream was not read.
func (r *Reader) Read(in io.Reader, yield func(event.Record) bool) error {
	s := &scanner{in: bufio.NewReaderSize(in, 64<<10)}
	defer s.inflations[0].Wait()
	defer s.inflations[1].Wait()
	next, err := s.next()
	for next != nil {
		chunk := next
		next, err = s.next()
		chunk.Wait()
		d := &decoder{Reader: r}
		if more := d.open(chunk.raw) && (r.OnChunk == nil || r.OnChunk(&d.info)) && d.each(yield); d.bad {
			s.note("the chunk at byte %d is damaged", chunk.at)
		} else if !more {
			return nil
		}
	}
	return cmp.Or(err, s.incomplete())
}

// A decoder reads one chunk. A fault sets bad, and reads give zeros from then on.
type decoder struct {
	*Reader
	bad    bool
	info   Info
	stacks []string
	shared [sharedColumns]cursor
	types  []typeDecoder
}

type column struct {
	cursor
	isText bool
}

type typeDecoder struct {
	schema  event.Schema
	columns []column
	words   []uint64
	texts   [][]byte
}

// A cursor reads bytes. It moves an index, since moving a slice needs a write barrier.
type cursor struct {
	data []byte
	at   int
}

func (c *cursor) left() int { return len(c.data) - c.at }

// small reads a uvarint of one byte, as most are, or reports false. It is inlined.
func (c *cursor) small() (v uint64, ok bool) {
	if i := c.at; uint(i) < uint(len(c.data)) && c.data[i] < 0x80 {
		c.at = i + 1
		return uint64(c.data[i]), true
	}
	return 0, false
}

func (d *decoder) uvarint(b *cursor) uint64 {
	v, n := binary.Uvarint(b.data[b.at:])
	if n <= 0 {
		d.bad = true
		return 0
	}
	b.at += n
	return v
}

func unzigzag(v uint64) uint64 { return v>>1 ^ -(v & 1) }

func (d *decoder) take(b *cursor, n uint64, limit int) []byte {
	if n > uint64(min(b.left(), limit)) {
		d.bad = true
		return nil
	}
	b.at += int(n)
	return b.data[b.at-int(n) : b.at]
}

func (d *decoder) bytes(b *cursor, limit int) []byte { return d.take(b, d.uvarint(b), limit) }

func (d *decoder) count(b *cursor, limit int) int {
	n := d.uvarint(b)
	if n > uint64(min(b.left(), limit)) { // each item takes a byte at least
		d.bad = true
		return 0
	}
	return int(n)
}

func (d *decoder) open(payload []byte) bool {
	b := cursor{data: payload}
	if json.Unmarshal(d.bytes(&b, maxInfo), &d.info) != nil {
		d.bad = true
	}
	words := 0
	for n := d.count(&b, maxTypes); n > 0 && !d.bad; n-- {
		schema := d.schema(&b)
		d.types = append(d.types, typeDecoder{schema: schema})
		// A writer ends a chunk before its tables pass ChunkSize by much.
		if words += schema.Words(); words > ChunkSize/2 {
			d.bad = true
		}
	}
	d.stacks = make([]string, d.count(&b, maxStacks))
	for i := range d.stacks {
		d.stacks[i] = string(d.bytes(&b, maxPayload))
	}
	for i := range d.shared {
		d.shared[i].data = d.bytes(&b, maxPayload)
	}
	for i := 0; i < len(d.types) && !d.bad; i++ {
		t := &d.types[i]
		n := t.schema.Words()
		t.schema.Stacks, t.columns, t.words = d.stacks, make([]column, n), make([]uint64, n)
		for word := range t.columns {
			t.columns[word].data = d.bytes(&b, maxPayload)
		}
		for _, f := range t.schema.Fields {
			if f.Type == event.String {
				t.columns[f.Word].isText, t.texts = true, append(t.texts, nil)
			}
		}
	}
	return !d.bad
}

func (d *decoder) schema(b *cursor) (s event.Schema) {
	from := b.at
	s.Name = d.name(b)
	for range d.count(b, event.MaxFields) {
		f := event.Field{Name: d.name(b), Type: event.FieldType(d.uvarint(b))}
		d.bad = d.bad || f.Type < event.Bool || f.Type > event.Time
		s.Add(f)
	}
	key := b.data[from:b.at]
	index, known := d.indexes[string(key)]
	if d.bad = d.bad || !known && len(d.indexes) == maxTypes; !known && !d.bad {
		if d.indexes == nil {
			d.indexes = map[string]int{}
		}
		index = len(d.indexes)
		d.indexes[string(key)] = index
	}
	s.Index = index
	return s
}

// name reads the name of a type or a field, which is then safe to show as it is.
func (d *decoder) name(b *cursor) string {
	name := string(d.bytes(b, event.MaxName))
	d.bad = d.bad || name == "" || strings.ContainsFunc(name, func(r rune) bool { return !event.IsNameRune(r) })
	return name
}

func (d *decoder) each(yield func(event.Record) bool) (more bool) {
	var end int64
	var extras event.Extras
	for d.shared[typeColumn].left() > 0 {
		tag, ok := d.shared[typeColumn].small()
		if !ok {
			tag = d.uvarint(&d.shared[typeColumn])
		}
		if tag>>1 >= uint64(len(d.types)) {
			d.bad = true
			return true
		}
		t := &d.types[tag>>1]
		step, ok := d.shared[endColumn].small()
		if !ok {
			step = d.uvarint(&d.shared[endColumn])
		}
		end += int64(unzigzag(step))
		length, ok := d.shared[lengthColumn].small()
		if !ok {
			length = d.uvarint(&d.shared[lengthColumn])
		}
		for i, text := 0, 0; i < len(t.columns); i++ {
			c := &t.columns[i]
			v, ok := c.small()
			if !ok {
				v = d.uvarint(&c.cursor)
			}
			if !c.isText {
				t.words[i] += unzigzag(v)
				continue
			}
			if v > 0 {
				t.texts[text] = d.take(&c.cursor, v-1, maxText)
			}
			text++
		}
		var x *event.Extras
		if tag&1 != 0 {
			x = &extras
			d.extras(x)
		}
		if d.bad = d.bad || length > math.MaxInt64/2; d.bad {
			return true
		}
		if !yield(d.arena.Assemble(&t.schema, end-int64(length), time.Duration(length), t.words, t.texts, x)) {
			return false
		}
	}
	return true
}

func (d *decoder) extras(x *event.Extras) {
	b := &d.shared[extrasColumn]
	flags := d.uvarint(b)
	name := x.Worker.Name
	*x = event.Extras{TraceFlags: byte(flags >> traceFlagsShift)}
	if flags&hasWorker != 0 {
		x.Worker.ID = d.uvarint(b)
		if text := d.bytes(b, maxText); string(text) != name {
			name = string(text)
		}
	}
	x.Worker.Name = name
	if flags&hasStack != 0 {
		x.Stack = d.uvarint(b)
		d.bad = d.bad || x.Stack > uint64(len(d.stacks))
	}
	if flags&hasSpan != 0 {
		if ids := d.take(b, 24, 24); ids != nil {
			x.Span = [...]uint64{le.Uint64(ids), le.Uint64(ids[8:]), le.Uint64(ids[16:])}
		}
	}
}
