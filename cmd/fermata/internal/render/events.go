package render

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/text"
)

// AppendEvent appends an event as one line, and its stack below that.
func AppendEvent(b []byte, r event.Record) []byte {
	b = appendLength(text.AppendTime(b, r.Start()), r)
	b, where := appendContent(b, r)
	if id := r.TraceID(); r.HasSpan() {
		b = hex.AppendEncode(append(b, " trace="...), id[:])
	}
	return appendStack(b, where, "    ")
}

// appendLength appends the column of durations, with the spaces on both sides of it.
func appendLength(b []byte, r event.Record) []byte {
	const pad = "          " // for a column of nine
	length := text.Duration(r.Duration())
	b = append(b, pad[min(utf8.RuneCountInString(length), len(pad)-1):]...)
	return append(append(b, length...), "  "...)
}

// appendContent appends an event's name and fields, and returns its stack.
func appendContent(b []byte, r event.Record) (_ []byte, where string) {
	b = append(b, r.Schema().Name...)
	if catalog.InProgress.Is(r) {
		return append(append(b, ' '), describeOpen(analysis.OpenItemOf(r))...), ""
	}
	where = r.Stack().String()
	for i := range r.Schema().Fields {
		f := &r.Schema().Fields[i]
		if where == "" && r.StackField(f) != nil {
			where = r.StackField(f).String()
			continue
		}
		b = append(append(append(b, ' '), f.Name...), '=')
		switch f.Type {
		case event.String:
			b = appendQuoted(b, r.Text(f))
		case event.Time:
			b = r.Time(f).AppendFormat(b, time.RFC3339Nano)
		case event.Duration, event.Float:
			b = fmt.Append(b, r.Value(f))
		default:
			b = appendValue(b, r, f)
		}
	}
	if w := r.Worker(); w.ID != 0 && !r.NamesWorker() {
		b = appendQuoted(append(b, " worker="...), w.Name)
	}
	return b, where
}

// appendStack appends the lines of a stack, which may be empty, and ends the last line.
func appendStack(b []byte, where, indent string) []byte {
	for line := range strings.Lines(where) {
		b = append(append(append(b, '\n'), indent...), text.Lines(strings.TrimSuffix(line, "\n"))...)
	}
	return append(b, '\n')
}

// appendPlain appends s in quotes if neither Go nor JSON would escape any of it, as with most.
func appendPlain(b []byte, s string) (_ []byte, ok bool) {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return b, false
		}
	}
	return append(append(append(b, '"'), s...), '"'), true
}

func appendQuoted(b []byte, s string) []byte {
	if b, ok := appendPlain(b, s); ok {
		return b
	}
	return strconv.AppendQuote(b, s)
}

// AppendEventJSON appends an event as one line of JSON. It is written out by hand because
// an event has no Go type to reflect on, and a map for each would cost ten times as much.
func AppendEventJSON(b []byte, r event.Record) []byte {
	b = appendString(append(b, `{"name":`...), r.Schema().Name)
	b = r.Start().UTC().AppendFormat(append(b, `,"start":"`...), time.RFC3339Nano)
	b = strconv.AppendInt(append(b, `","duration_ns":`...), int64(r.Duration()), 10)
	if w := r.Worker(); w.ID != 0 {
		b = appendString(append(b, `,"worker":`...), w.Name)
	}
	if r.HasSpan() {
		sc := r.SpanContext()
		traceID, spanID := sc.TraceID(), sc.SpanID()
		b = hex.AppendEncode(append(b, `,"trace_id":"`...), traceID[:])
		b = hex.AppendEncode(append(b, `","span_id":"`...), spanID[:])
		b = strconv.AppendBool(append(b, `","sampled":`...), sc.IsSampled())
	}
	if where := r.Stack().String(); where != "" {
		b = appendString(append(b, `,"stack":`...), where)
	}
	b = append(b, `,"fields":{`...)
	for i := range r.Schema().Fields {
		if i > 0 {
			b = append(b, ',')
		}
		f := &r.Schema().Fields[i]
		b = appendValue(append(appendString(b, f.Name), ':'), r, f)
	}
	return append(b, "}}\n"...)
}

func appendValue(b []byte, r event.Record, f *event.Field) []byte {
	switch f.Type {
	case event.Bool:
		return strconv.AppendBool(b, r.Int(f) != 0)
	case event.Uint:
		return strconv.AppendUint(b, uint64(r.Int(f)), 10)
	case event.String:
		return appendString(b, r.Text(f))
	case event.Stack:
		return appendString(b, r.StackField(f).String())
	case event.Time:
		return appendString(b, r.Time(f).Format(time.RFC3339Nano))
	case event.Float:
		if v := r.Float(f); math.IsNaN(v) || math.IsInf(v, 0) { // which JSON's numbers cannot be
			return appendString(b, fmt.Sprint(v))
		}
		return strconv.AppendFloat(b, r.Float(f), 'g', -1, 64)
	default:
		return strconv.AppendInt(b, r.Int(f), 10)
	}
}

func appendString(b []byte, s string) []byte {
	if b, ok := appendPlain(b, s); ok {
		return b
	}
	quoted, _ := json.Marshal(s) // a string cannot fail
	return appendPrintable(b, quoted)
}

// appendPrintable escapes the control codes that package json lets through. It also escapes
// the replacement character, which package json does in some Go releases and not in others.
func appendPrintable(b, encoded []byte) []byte {
	for _, r := range string(encoded) {
		if r == '\n' || strconv.IsPrint(r) && r != utf8.RuneError {
			b = utf8.AppendRune(b, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			b = fmt.Appendf(b, `\u%04x`, unit)
		}
	}
	return b
}

// JSON prints a result.
func JSON[T any](w io.Writer, result T) error {
	encoded, err := json.MarshalIndent(result, "", "  ")
	if err == nil {
		_, err = w.Write(append(appendPrintable(nil, encoded), '\n'))
	}
	return err
}
