package format

import (
	"bufio"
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
	for {
		payload, err := s.next()
		if payload == nil {
			return err
		}
		d := &decoder{Reader: r}
		if more := d.open(payload) && (r.OnChunk == nil || r.OnChunk(&d.info)) && d.each(yield); d.bad {
			s.note("the chunk that ends at byte %d is malformed", s.offset)
		} else if !more {
			return nil
		}
	}
}

// A decoder reads one chunk. A fault sets bad, and reads give zeros from then on.
type decoder struct {
	*Reader
	bad    bool
	info   Info
	stacks []string
	shared [sharedColumns][]byte
	types  []typeDecoder
}

type typeDecoder struct {
	schema  event.Schema
	columns [][]byte
	isText  []bool
	words   []uint64
	texts   [][]byte
}

func (d *decoder) uvarint(b *[]byte) uint64 {
	if s := *b; len(s) > 0 && s[0] < 0x80 {
		*b = s[1:]
		return uint64(s[0])
	}
	return d.longUvarint(b)
}

func (d *decoder) longUvarint(b *[]byte) uint64 {
	v, n := binary.Uvarint(*b)
	if n <= 0 {
		d.bad = true
		return 0
	}
	*b = (*b)[n:]
	return v
}

func unzigzag(v uint64) uint64 { return v>>1 ^ -(v & 1) }

func (d *decoder) take(b *[]byte, n uint64, limit int) []byte {
	if n > uint64(min(len(*b), limit)) {
		d.bad = true
		return nil
	}
	taken := (*b)[:n]
	*b = (*b)[n:]
	return taken
}

func (d *decoder) bytes(b *[]byte, limit int) []byte { return d.take(b, d.uvarint(b), limit) }

func (d *decoder) count(b *[]byte, limit int) int {
	n := d.uvarint(b)
	if n > uint64(min(len(*b), limit)) { // each item takes a byte at least
		d.bad = true
		return 0
	}
	return int(n)
}

func (d *decoder) open(b []byte) bool {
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
		d.shared[i] = d.bytes(&b, maxPayload)
	}
	for i := 0; i < len(d.types) && !d.bad; i++ {
		t := &d.types[i]
		n := t.schema.Words()
		t.schema.Stacks, t.columns, t.isText, t.words = d.stacks, make([][]byte, n), make([]bool, n), make([]uint64, n)
		for word := range t.columns {
			t.columns[word] = d.bytes(&b, maxPayload)
		}
		for _, f := range t.schema.Fields {
			if f.Type == event.String {
				t.isText[f.Word], t.texts = true, append(t.texts, nil)
			}
		}
	}
	return !d.bad
}

func (d *decoder) schema(b *[]byte) (s event.Schema) {
	whole := *b
	s.Name = d.name(b)
	for range d.count(b, event.MaxFields) {
		f := event.Field{Name: d.name(b), Type: event.FieldType(d.uvarint(b))}
		d.bad = d.bad || f.Type < event.Bool || f.Type > event.Time
		s.Add(f)
	}
	key := whole[:len(whole)-len(*b)]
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
func (d *decoder) name(b *[]byte) string {
	name := string(d.bytes(b, event.MaxName))
	d.bad = d.bad || name == "" || strings.ContainsFunc(name, func(r rune) bool { return !event.IsNameRune(r) })
	return name
}

func (d *decoder) each(yield func(event.Record) bool) (more bool) {
	var end int64
	var extras event.Extras
	for len(d.shared[typeColumn]) > 0 {
		tag := d.uvarint(&d.shared[typeColumn])
		if tag>>1 >= uint64(len(d.types)) {
			d.bad = true
			return true
		}
		t := &d.types[tag>>1]
		end += int64(unzigzag(d.uvarint(&d.shared[endColumn])))
		length := d.uvarint(&d.shared[lengthColumn])
		for i, text := 0, 0; i < len(t.columns); i++ {
			v := d.uvarint(&t.columns[i])
			if !t.isText[i] {
				t.words[i] += unzigzag(v)
				continue
			}
			if v > 0 {
				t.texts[text] = d.take(&t.columns[i], v-1, maxText)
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
