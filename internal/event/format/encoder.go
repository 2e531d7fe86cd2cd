package format

import (
	"encoding/binary"
	"encoding/json"
	"io"

	"github.com/fermata-go/fermata/internal/event"
)

// The columns that all events share, in the order that they are stored. Each type's own follow.
const (
	typeColumn = iota
	endColumn
	lengthColumn
	extrasColumn
	idColumn // not in version 1
	sharedColumns
)

// The bits that say which extras an event has.
const (
	hasWorker = 1 << iota
	hasStack
	hasSpan
	isSampled
	isRandom
	isRemote
	hasState
	knownExtras = iota // each higher bit stands for bytes that this release passes over
)

// ChunkSize is a good size for a chunk before compression.
const ChunkSize = 1 << 20

// An Encoder gathers records into a chunk. Values of one field are stored together, as
// differences, which is what makes them compress.
type Encoder struct {
	shared  [sharedColumns][]byte
	types   []*typeEncoder // by the schema's index
	used    []*typeEncoder // in this chunk
	stacks  stackEncoder
	ids     idEncoder
	lastEnd int64
	size    int
	Events  int

	payload []byte
	chunk   Chunk
}

type typeEncoder struct {
	schema  *event.Schema
	number  int // in this chunk, from 1
	columns []columnEncoder
}

type columnEncoder struct {
	data  []byte
	field *event.Field // if it is a string's or a stack's
	word  uint64
	text  string
}

// Size returns about how many bytes the chunk has before compression.
func (e *Encoder) Size() int { return e.size + e.stacks.size() }

func (e *Encoder) typeOf(schema *event.Schema) *typeEncoder {
	for len(e.types) <= schema.Index {
		e.types = append(e.types, nil)
	}
	t := e.types[schema.Index]
	if t == nil {
		t = &typeEncoder{schema: schema, columns: make([]columnEncoder, schema.Words())}
		for i, f := range schema.Fields {
			if f.Type == event.String || f.Type == event.Stack {
				t.columns[f.Word].field = &schema.Fields[i]
			}
		}
		e.types[schema.Index] = t
	}
	if t.number == 0 {
		e.used = append(e.used, t)
		t.number = len(e.used)
		e.size += len(appendType(nil, schema))
	}
	return t
}

// Add appends a record.
func (e *Encoder) Add(r event.Record, id event.ID) {
	t := e.typeOf(r.Schema())
	start, end := r.UnixNano()
	tag := uint64(t.number-1) << 1
	var x event.Extras
	if r.Extras(&x) {
		tag |= 1
		e.addExtras(r, &x)
	}
	e.shared[typeColumn] = binary.AppendUvarint(e.shared[typeColumn], tag)
	e.shared[endColumn] = binary.AppendVarint(e.shared[endColumn], end-e.lastEnd)
	e.shared[lengthColumn] = binary.AppendUvarint(e.shared[lengthColumn], uint64(end-start))
	e.shared[idColumn] = e.ids.append(e.shared[idColumn], id)
	e.lastEnd = end
	e.size += 8
	for i, word := range r.Words() {
		c := &t.columns[i]
		before := len(c.data)
		if c.field == nil {
			c.data, c.word = binary.AppendVarint(c.data, int64(word-c.word)), word
		} else if c.field.Type == event.Stack {
			word = e.stacks.add(r.StackAt(word))
			c.data, c.word = binary.AppendVarint(c.data, int64(word-c.word)), word
		} else if text := r.Text(c.field); text == c.text {
			c.data = append(c.data, 0)
		} else {
			c.data, c.text = append(binary.AppendUvarint(c.data, uint64(len(text)+1)), text...), text
		}
		e.size += len(c.data) - before
	}
	e.Events++
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func (e *Encoder) addExtras(r event.Record, x *event.Extras) {
	b := e.shared[extrasColumn]
	at := len(b)
	b = append(b, x.SpanFlags*isSampled)
	if x.Worker.ID != 0 {
		b[at] |= hasWorker
		b = appendText(binary.AppendUvarint(b, x.Worker.ID), x.Worker.Name)
	}
	if x.Stack != 0 {
		b[at] |= hasStack
		b = binary.AppendUvarint(b, e.stacks.add(r.StackAt(x.Stack)))
	}
	if x.Span[2] != 0 {
		b[at] |= hasSpan
		for _, word := range x.Span {
			b = le.AppendUint64(b, word)
		}
	}
	if x.State != "" {
		b[at] |= hasState
		b = appendText(b, x.State)
	}
	e.shared[extrasColumn] = b
	e.size += len(b) - at
}

func appendType(b []byte, schema *event.Schema) []byte {
	b = binary.AppendUvarint(appendText(b, schema.Name), uint64(len(schema.Fields)))
	for _, f := range schema.Fields {
		b = append(appendText(b, f.Name), byte(f.Type))
	}
	return b
}

// Finish returns the chunk, which is valid until the next call, and starts another.
func (e *Encoder) Finish(info Info) (Chunk, error) {
	text, err := json.Marshal(info)
	if err != nil {
		return nil, err
	}
	b := binary.AppendUvarint(appendText(e.payload[:0], string(text)), uint64(len(e.used)))
	for _, t := range e.used {
		b = appendType(b, t.schema)
	}
	b = binary.AppendUvarint(e.stacks.moveTo(b), sharedColumns)
	appendColumn := func(data *[]byte) {
		b = append(binary.AppendUvarint(b, uint64(len(*data))), *data...)
		*data = (*data)[:0]
	}
	for i := range e.shared {
		appendColumn(&e.shared[i])
	}
	for _, t := range e.used {
		for i := range t.columns {
			c := &t.columns[i]
			appendColumn(&c.data)
			c.data, c.word, c.text = nil, 0, "" // or each column could keep a chunk's worth
		}
		t.number = 0
	}
	e.used, e.ids.next, e.lastEnd, e.size, e.Events = e.used[:0], e.ids.next[:0], 0, 0, 0
	e.payload, e.chunk = b, newChunk(e.chunk, contentEvents, nil, b)
	return e.chunk, nil
}

// Write writes a whole recording of the records that each yields, followed by chunks that it leaves unchanged.
func Write(w io.Writer, info Info, each func(yield func(event.Record, event.ID) bool), chunks ...Chunk) (written int64, err error) {
	var e Encoder
	var sequence uint32
	write := func(chunk Chunk, last bool) {
		if err == nil {
			var n int
			n, err = w.Write(chunk.Number(sequence, last))
			written, sequence = written+int64(n), sequence+1
		}
	}
	flush := func(last bool) {
		var chunk Chunk
		chunk, err = e.Finish(info)
		write(chunk, last)
	}
	each(func(r event.Record, id event.ID) bool {
		e.Add(r, id)
		if e.Size() >= ChunkSize {
			flush(false)
		}
		return err == nil
	})
	if err == nil {
		flush(len(chunks) == 0)
	}
	for i, chunk := range chunks {
		e.chunk = append(e.chunk[:0], chunk...)
		write(e.chunk, i == len(chunks)-1)
	}
	return written, err
}
