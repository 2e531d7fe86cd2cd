package event

import (
	"encoding/binary"
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Record is one event as a reader sees it. It is immutable.
//
// At four words the compiler keeps it in registers, which halves the cost of reading.
type Record struct {
	schema *Schema
	start  int64 // Unix nanoseconds
	length time.Duration
	head   *uint64 // flags and the body's length as in a header; the body and extras follow
}

func (r Record) flags() uint32 {
	if r.head == nil {
		return 0
	}
	return uint32(*r.head)
}

var noSchema Schema

// Schema describes the record's kind.
func (r Record) Schema() *Schema {
	if r.schema == nil {
		return &noSchema
	}
	return r.schema
}

// Start returns when the event began.
func (r Record) Start() time.Time { return time.Unix(0, r.start) }

// End returns when the event ended.
func (r Record) End() time.Time { return time.Unix(0, r.start+int64(r.length)) }

// Duration returns how long the event lasted.
func (r Record) Duration() time.Duration { return r.length }

// SpanContext returns the span that the event ended in, if any.
func (r Record) SpanContext() trace.SpanContext {
	if r.flags()&flagSpan == 0 {
		return trace.SpanContext{}
	}
	c := trace.SpanContextConfig{TraceID: r.TraceID(), TraceFlags: trace.TraceFlags(r.flags() & (flagSampled | flagRandom) / flagSampled)}
	binary.LittleEndian.PutUint64(c.SpanID[:], r.body()[len(r.body())-1])
	c.Remote = r.flags()&flagRemote != 0
	c.TraceState, _ = trace.ParseTraceState(r.state()) // one that is not valid is left out, as on the wire
	return trace.NewSpanContext(c)
}

// TraceID returns the id of the trace that the event ended in, or zeros.
func (r Record) TraceID() (id [16]byte) {
	if r.flags()&flagSpan != 0 {
		span := r.body()[len(r.body())-spanWords:]
		binary.LittleEndian.PutUint64(id[:8], span[0])
		binary.LittleEndian.PutUint64(id[8:], span[1])
	}
	return id
}

// HasSpan reports whether the event ended in a span.
func (r Record) HasSpan() bool { return r.flags()&flagSpan != 0 }

// UnixNano returns the start and end.
func (r Record) UnixNano() (start, end int64) { return r.start, r.start + int64(r.length) }

// The extras are found from the end of the body: each of these returns the body up to one of them.

func (r Record) beforeSpan() []uint64 {
	if r.flags()&flagSpan != 0 {
		return r.body()[:len(r.body())-spanWords]
	}
	return r.body()
}

func (r Record) beforeState() []uint64 {
	body := r.beforeSpan()
	if r.flags()&flagState != 0 {
		return body[:body[len(body)-1]>>32/8]
	}
	return body
}

func (r Record) beforeStack() []uint64 {
	body := r.beforeState()
	switch {
	case r.flags()&flagStack == 0:
		return body
	case r.schema.Bare != nil:
		return body[:len(body)-1]
	}
	return body[:body[len(body)-1]>>32]
}

func (r Record) state() string {
	if r.flags()&flagState == 0 {
		return ""
	}
	body := r.beforeSpan()
	return text(body, body[len(body)-1])
}

func (r Record) stackWord() uint64 {
	if r.flags()&flagStack == 0 {
		return 0
	}
	body := r.beforeState()
	return body[len(body)-1]
}

// Stack returns where the event ended, or nil if that was not asked for.
func (r Record) Stack() *stack.Stack { return r.StackAt(r.stackWord()) }

// StackField reads a Stack field. A nil field, or one of another type, reads as nil.
func (r Record) StackField(f *Field) *stack.Stack {
	if f == nil || f.Type != Stack {
		return nil
	}
	return r.StackAt(r.body()[f.Word])
}

// StackAt returns the stack that one of the record's words stands for, or nil.
func (r Record) StackAt(word uint64) *stack.Stack {
	if schema := r.Schema(); schema.Bare != nil {
		if word-1 < uint64(len(schema.Stacks)) {
			return schema.Stacks[word-1]
		}
		return nil
	}
	length := int(uint16(word))
	if length == 0 {
		return nil
	}
	var addresses [stack.MaxAddresses]uintptr
	for i, address := range r.body()[word>>32:][:length] {
		addresses[i] = uintptr(address)
	}
	return stack.FromAddresses(addresses[:length], stack.Trim(word>>16))
}

// contextWorker returns the worker of the context that the event ended with.
func (r Record) contextWorker() Worker {
	if r.flags()&flagWorker == 0 {
		return Worker{}
	}
	body := r.beforeStack()
	return Worker{body[len(body)-1], text(body, body[len(body)-2])}
}

// Worker returns who the event is of, if anyone: by its context, or else by its fields.
func (r Record) Worker() Worker {
	if s := r.Schema(); r.flags()&flagWorker == 0 && s.workerID != nil {
		return Worker{uint64(r.Int(s.workerID)), r.Text(s.workerName)}
	}
	return r.contextWorker()
}

// NamesWorker reports whether the record's own fields say who it is of.
func (r Record) NamesWorker() bool { return r.Schema().workerID != nil }

// Words returns the body without its strings' bytes. It must not be changed.
func (r Record) Words() []uint64 { return r.body()[:r.schema.words] }

// Find returns the field with the given name, or nil.
func (r Record) Find(name string) *Field {
	fields := r.Schema().Fields
	for i := range fields {
		if fields[i].Name == name {
			return &fields[i]
		}
	}
	return nil
}

// Int reads an Int, Uint, Duration or Bool field. A nil field reads as zero.
func (r Record) Int(f *Field) int64 {
	if f == nil {
		return 0
	}
	return int64(r.body()[f.Word])
}

// Float reads a Float field.
func (r Record) Float(f *Field) float64 { return math.Float64frombits(r.body()[f.Word]) }

// Text reads a String field. A nil field, or one of another type, reads as "".
func (r Record) Text(f *Field) string {
	if f == nil || f.Type != String {
		return ""
	}
	return text(r.body(), r.body()[f.Word])
}

// Time reads a Time field.
func (r Record) Time(f *Field) time.Time {
	return time.Unix(int64(r.body()[f.Word]), int64(r.body()[f.Word+1])).UTC()
}

// Value reads a field of any type.
func (r Record) Value(f *Field) any {
	switch f.Type {
	case Bool:
		return r.Int(f) != 0
	case Uint:
		return uint64(r.Int(f))
	case Float:
		return r.Float(f)
	case String:
		return r.Text(f)
	case Duration:
		return time.Duration(r.Int(f))
	case Time:
		return r.Time(f)
	case Stack:
		return r.StackField(f).String()
	default:
		return r.Int(f)
	}
}
