package event

import (
	"encoding/binary"
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/stack"
)

// A Record is one event as a reader sees it. It is immutable.
type Record struct {
	schema *Schema
	start  int64 // Unix nanoseconds
	length time.Duration
	flags  uint32
	body   []uint64 // with the stack and span that follow it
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
	if r.flags&flagSpan == 0 {
		return trace.SpanContext{}
	}
	span := r.body[len(r.body)-spanWords:]
	c := trace.SpanContextConfig{TraceFlags: trace.TraceFlags(r.flags & (flagSampled | flagRandom) / flagSampled)}
	binary.LittleEndian.PutUint64(c.TraceID[:8], span[0])
	binary.LittleEndian.PutUint64(c.TraceID[8:], span[1])
	binary.LittleEndian.PutUint64(c.SpanID[:], span[2])
	return trace.NewSpanContext(c)
}

// Stack returns where the event ended, or "" if that was not asked for.
func (r Record) Stack() string {
	if r.flags&flagStack == 0 {
		return ""
	}
	at := len(r.body) - 1
	if r.flags&flagSpan != 0 {
		at -= spanWords
	}
	return stack.ID(r.body[at]).String()
}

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
	return int64(r.body[f.word])
}

// Float reads a Float field.
func (r Record) Float(f *Field) float64 { return math.Float64frombits(r.body[f.word]) }

// Text reads a String field. A nil field, or one of another type, reads as "".
func (r Record) Text(f *Field) string {
	if f == nil || f.Type != String {
		return ""
	}
	return text(r.body, r.body[f.word])
}

// Time reads a Time field.
func (r Record) Time(f *Field) time.Time {
	return time.Unix(int64(r.body[f.word]), int64(r.body[f.word+1])).UTC()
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
	default:
		return r.Int(f)
	}
}

// Worker returns the name of the worker that the event is of, if any.
func (r Record) Worker() string { return r.Text(r.Find("worker")) }
