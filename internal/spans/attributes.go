package spans

import (
	"math"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

const prefix = "fermata."

// SlowKey marks the root of a stop, or a request's wait, that was slow or failed.
const SlowKey = attribute.Key(prefix + "slow")

const (
	stragglerKey = attribute.Key(prefix + "straggler")
	errorTypeKey = semconv.ErrorTypeKey
)

// Text makes s fit for OTLP, where one invalid string fails a whole batch, the
// host's spans with it.
func Text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// A layout is the attribute keys of one kind of event.
type layout struct {
	keys         []attribute.Key // by field
	hasErrorType bool
	builtin      bool
	errField     *event.Field
	stackField   *event.Field // it stands in for the event's own stack
}

func newLayout(r event.Record) *layout {
	l := &layout{builtin: catalog.Is(r.Schema().Name), errField: r.Find("error")}
	for i, f := range r.Schema().Fields {
		key := attribute.Key(prefix + f.Name)
		if f.Type == event.Stack {
			key, l.stackField = "", &r.Schema().Fields[i]
		}
		if l.builtin {
			switch f.Name {
			case "worker_id":
				key = "" // it is thread.id, as for the user's events
			case "error_type":
				key, l.hasErrorType = errorTypeKey, true
			}
		}
		l.keys = append(l.keys, key)
	}
	return l
}

// appendAttributes adds a record's fields. A built-in event's empty strings mean "none".
func (l *layout) appendAttributes(attrs []attribute.KeyValue, r event.Record) []attribute.KeyValue {
	fields := r.Schema().Fields
	for i, key := range l.keys {
		f := &fields[i]
		if key == "" || f.Type == event.String && (l.builtin || f.Name == "error") && r.Text(f) == "" {
			continue
		}
		if l.builtin && f.Name == "safepoint_id" && r.Int(f) == 0 {
			continue
		}
		attrs = append(attrs, attribute.KeyValue{Key: key, Value: value(r, f)})
	}
	worker, where := r.Worker(), r.Stack()
	if worker.ID != 0 {
		attrs = append(attrs, semconv.ThreadName(Text(worker.Name)), semconv.ThreadIDKey.Int64(int64(worker.ID)))
	}
	if l.stackField != nil {
		where = r.StackField(l.stackField)
	}
	if f, ok := stack.CulpritFrame(where.Frames()); ok {
		attrs = append(attrs, semconv.CodeStacktrace(Text(where.String())),
			semconv.CodeFunctionName(Text(f.Function)), semconv.CodeFilePath(Text(f.File)), semconv.CodeLineNumber(f.Line))
	}
	if r.Text(l.errField) != "" && !l.hasErrorType {
		attrs = append(attrs, semconv.ErrorTypeOther)
	}
	return attrs
}

func value(r event.Record, f *event.Field) attribute.Value {
	switch f.Type {
	case event.Bool:
		return attribute.BoolValue(r.Int(f) != 0)
	case event.Float:
		return attribute.Float64Value(r.Float(f))
	case event.String:
		return attribute.StringValue(Text(r.Text(f)))
	case event.Duration:
		return attribute.Float64Value(time.Duration(r.Int(f)).Seconds())
	case event.Time:
		return attribute.StringValue(r.Time(f).Format(time.RFC3339Nano))
	case event.Uint:
		if n := uint64(r.Int(f)); n > math.MaxInt64 { // OpenTelemetry has no unsigned integers
			return attribute.StringValue(strconv.FormatUint(n, 10))
		}
	}
	return attribute.Int64Value(r.Int(f))
}
