package format

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"math/bits"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The limits of a chunk's tables.
const (
	maxInfo  = 1 << 20
	maxTypes = 1 << 16 // also in all that one Reader reads
	maxRuns  = 1 << 16
	maxText  = event.MaxString + len(event.CutMark)
)

// A Reader reads files one after another. It passes on each event once, however many of them
// have it, and gives each type one index in all of them.
type Reader struct {
	// OnChunk, if not nil, is called before a chunk's records. It returns false to end the reading.
	OnChunk func(*Info) bool
	// OnGoTrace, if not nil, is called with each piece of Go's trace, which is valid only during the call.
	OnGoTrace func(TracePiece)
	// SeveralRuns makes the stop ids of version 1, which each process began at 1, differ between recorders.
	SeveralRuns bool
	// ID is that of the record that is being passed on. In version 1 it is zero.
	ID event.ID

	types        map[string]*event.Schema // by a type's version and bytes; they have no stacks
	runs         map[string]*run          // by the recorder's id
	partialPages int                      // of all runs
	files        int                      // begun so far
	textStacks   map[string]*stack.Stack
	arena        event.Arena
}

// A run is what has been read of one recorder's events.
type run struct {
	pages   map[event.ID]*page // by an ID over pageIDs
	windows []window           // in version 1, which has no IDs
}

// Read passes on the records of every whole chunk, until yield returns false. It then
// returns nil, and otherwise an error if any part of the stream was not read.
func (r *Reader) Read(in io.Reader, yield func(event.Record) bool) error {
	return r.ReadSection(in, 0, yield)
}

// ReadSection is Read for a stream that begins at an offset in its file.
func (r *Reader) ReadSection(in io.Reader, offset int64, yield func(event.Record) bool) error {
	s := &scanner{in: bufio.NewReaderSize(in, bufferSize), onGoTrace: r.OnGoTrace, start: offset, offset: offset}
	defer s.decompressions[0].Wait()
	defer s.decompressions[1].Wait()
	r.files++
	next, err := s.next()
	for next != nil {
		chunk := next
		next, err = s.next()
		chunk.Wait()
		if chunk.first {
			r.files++
		}
		d := &decoder{Reader: r, version: chunk.version}
		more := d.open(chunk.raw) && (r.OnChunk == nil || r.OnChunk(&d.info)) && d.each(yield)
		if d.bad {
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
	version    uint16
	bad        bool
	info       Info
	run        *run
	stacks     []*stack.Stack
	shared     [sharedColumns]cursor
	chunkTypes []typeDecoder
	series     []seriesDecoder
	covered    []window // in version 1, the times whose events have been read already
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
	if json.Unmarshal(d.bytes(&b, maxInfo), &d.info) != nil || !d.findRun() {
		d.bad = true
		return false
	}
	words := 0
	for n := d.count(&b, maxTypes); n > 0 && !d.bad; n-- {
		schema := d.schema(&b)
		d.chunkTypes = append(d.chunkTypes, typeDecoder{schema: schema})
		words += schema.Words()
		d.bad = d.bad || words > ChunkSize/2 // a writer ends a chunk before its tables pass ChunkSize by much
	}
	shared := idColumn
	if d.version == 1 {
		d.readTextStacks(&b)
		d.noteWindow()
	} else {
		d.readStacks(&b)
		shared = d.count(&b, maxPayload)
	}
	for i := range shared {
		if data := d.bytes(&b, maxPayload); i < sharedColumns {
			d.shared[i].data = data
		}
	}
	for i := 0; i < len(d.chunkTypes) && !d.bad; i++ {
		d.readColumns(&b, &d.chunkTypes[i])
	}
	for i := range d.chunkTypes {
		d.chunkTypes[i].schema.Stacks = d.stacks
	}
	return !d.bad
}

// findRun reports false past the limit of runs.
func (d *decoder) findRun() bool {
	if d.runs == nil {
		d.runs = map[string]*run{}
	}
	d.run = d.runs[d.info.ID]
	if d.run == nil && len(d.runs) < maxRuns {
		d.run = &run{pages: map[event.ID]*page{}}
		d.runs[d.info.ID] = d.run
	}
	return d.run != nil
}

func (d *decoder) readColumns(b *cursor, t *typeDecoder) {
	n := t.schema.Words()
	t.columns, t.words = make([]column, n), make([]uint64, n)
	for word := range t.columns {
		t.columns[word].data = d.bytes(b, maxPayload)
	}
	if d.version == 1 {
		d.upgradeColumns(t)
	}
	for _, f := range t.schema.Fields {
		if f.Type == event.String {
			t.columns[f.Word].isText, t.texts = true, append(t.texts, nil)
		}
	}
}

// schema reads a type. The result is the chunk's own copy.
func (d *decoder) schema(b *cursor) (s event.Schema) {
	from := b.at
	s.Name = d.name(b)
	for range d.count(b, event.MaxFields) {
		f := event.Field{Name: d.name(b), Type: event.FieldType(d.uvarint(b))}
		d.bad = d.bad || f.Type < event.Bool || f.Type > event.Stack
		if d.version == 1 {
			f.Type = upgradeField(s.Name, f)
		}
		s.Add(f)
	}
	key := append([]byte{byte(d.version)}, b.data[from:b.at]...)
	bare := d.types[string(key)]
	d.bad = d.bad || bare == nil && len(d.types) == maxTypes
	if d.bad {
		return s
	}
	if bare == nil {
		if d.types == nil {
			d.types = map[string]*event.Schema{}
		}
		bare = new(s)
		bare.Index, bare.Bare = len(d.types), bare
		d.types[string(key)] = bare
	}
	s.Index, s.Bare = bare.Index, bare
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
	d.ID = 0
	for d.shared[typeColumn].left() > 0 {
		tag, ok := d.shared[typeColumn].small()
		if !ok {
			tag = d.uvarint(&d.shared[typeColumn])
		}
		if tag>>1 >= uint64(len(d.chunkTypes)) {
			d.bad = true
			return true
		}
		t := &d.chunkTypes[tag>>1]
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
		var repeated bool
		if d.version > 1 {
			repeated = !d.firstReading()
		} else if d.covered != nil {
			repeated = d.isCovered(end)
		}
		d.bad = d.bad || length > math.MaxInt64/2
		if d.bad {
			return true
		}
		if repeated {
			continue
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
	*x = event.Extras{SpanFlags: byte(flags & (isSampled | isRandom | isRemote) / isSampled)}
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
	if flags&hasState != 0 {
		x.State = string(d.bytes(b, maxText))
	}
	for range bits.OnesCount64(flags >> knownExtras) {
		d.bytes(b, maxPayload)
	}
}
