package catalog

import (
	"context"
	"encoding/hex"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
)

// The events of the host's spans. Each has its span's own context.
var (
	Span    = define[SpanFields]("span", event.Span, event.Setting{})
	Notable = define[NotableFields]("request.notable", event.Wait, event.Setting{})
	Kept    = define[KeptFields]("request.kept", event.Wait, event.Setting{})
)

// SpanFields covers one OpenTelemetry span.
type SpanFields struct {
	Name         string
	Kind         string // as trace.SpanKind prints
	Request      bool   // it has no parent in this process
	Parent       string // its span id in hexadecimal, or ""
	RemoteParent bool
	Status       string // "", StatusOK or StatusError
	Scope        string
	Attributes   string // the safe ones: see AppendAttribute
	Goroutine    uint64 // that started it
	EndGoroutine uint64
}

// The statuses of a span.
const (
	StatusOK    = "ok"
	StatusError = "error"
)

// ParentID returns the id of the span's parent, which is invalid if it has none.
func (f *SpanFields) ParentID() (id trace.SpanID) {
	if len(f.Parent) == 2*len(id) {
		_, _ = hex.Decode(id[:], []byte(f.Parent)) // a damaged one is no parent of anything
	}
	return id
}

// RouteKey is the attribute that tells requests apart when their spans all have one name.
const RouteKey = attribute.Key("http.route")

// RequestName returns the name under which a request is compared with others. route may be "".
func RequestName(name, route string) string {
	if strings.Contains(name, route) {
		return name
	}
	return name + " " + route
}

// RequestName is [RequestName] for a recorded span.
func (f *SpanFields) RequestName() string {
	if !strings.Contains(f.Attributes, string(RouteKey)) {
		return f.Name
	}
	for _, a := range ParseAttributes(f.Attributes) {
		if a.Key == RouteKey {
			return RequestName(f.Name, a.Value.AsString())
		}
	}
	return f.Name
}

// NotableFields covers a request that is worth keeping: to its end, or for one that is overdue, until now.
type NotableFields struct {
	Name      string // its RequestName
	Reason    string
	Usual     time.Duration // the median of its name; 0 until that is known
	Threshold time.Duration // from which a request of its name is slow
	Exported  bool          // the host's sampler dropped it, and it is being exported after all
	Goroutine uint64        // that started it
}

// The reasons why a request is notable.
const (
	ReasonSlow    = "slow"
	ReasonFailed  = "failed"
	ReasonPaused  = "paused"
	ReasonOverdue = "overdue" // it has yet to end, and is slow for the name and route that it has so far
)

// A NotableKind is the requests that are notable in the same way.
type NotableKind struct {
	Name, Reason string
	Magnitude    int // of its length, so that a very slow request is not taken for one more slow one
}

// KindOf returns the kind of a request that took length.
func KindOf(name, reason string, length time.Duration) NotableKind {
	return NotableKind{name, reason, bits.Len64(uint64(max(length, 0).Milliseconds())) / 2}
}

// KeptFields marks a notable request whose events were copied out of the ring. Only dumps have it.
type KeptFields struct {
	Whole bool // none of its events until a second after its end is lost, whatever the dump says of their classes
}

// RetainedKey marks each span of a request that the sampler dropped and that was exported after all. Its value is the reason.
const RetainedKey = attribute.Key("fermata.retained")

// NotePause tells the request in ctx, if there is one, that a stop has delayed it.
func NotePause(ctx context.Context) {
	if span, ok := trace.SpanFromContext(ctx).(interface{ NotePause() }); ok {
		span.NotePause()
	}
}

// AppendAttribute appends a to text such as
//
//	http.route=/items/{id} http.response.status_code=200 db.query.summary="SELECT items" code="42"
//
// A string is quoted unless it is plain and could be taken for no other type. Lists become strings.
func AppendAttribute(text []byte, a attribute.KeyValue) []byte {
	if len(text) > 0 {
		text = append(text, ' ')
	}
	text = append(appendWord(text, string(a.Key)), '=')
	switch a.Value.Type() {
	case attribute.STRING:
		return appendWord(text, a.Value.AsString())
	case attribute.BOOL:
		return strconv.AppendBool(text, a.Value.AsBool())
	case attribute.INT64:
		return strconv.AppendInt(text, a.Value.AsInt64(), 10)
	case attribute.FLOAT64:
		return strconv.AppendFloat(text, a.Value.AsFloat64(), 'e', -1, 64)
	}
	return appendWord(text, a.Value.Emit()) //nolint:staticcheck // what replaces it is newer than the oldest OpenTelemetry that is supported
}

func appendWord(text []byte, word string) []byte {
	plain := word != "" && word != "true" && word != "false" && word != "NaN" && (word[0] > '9' || word[0] == '/')
	for i := 0; plain && i < len(word); i++ {
		plain = plainBytes[word[i]]
	}
	if plain {
		return append(text, word...)
	}
	return strconv.AppendQuote(text, word)
}

var plainBytes = func() (plain [256]bool) {
	for c := '!'; c <= '~'; c++ {
		plain[c] = c != '=' && c != '"'
	}
	return plain
}()

// ParseAttributes is the inverse of [AppendAttribute]. It stops at an attribute that was cut short.
func ParseAttributes(text string) (attributes []attribute.KeyValue) {
	for text != "" {
		key, _, rest, ok := cutWord(text, "=")
		if !ok {
			break
		}
		value, quoted, rest, ok := cutWord(rest, " ")
		if !ok || !quoted && strings.HasSuffix(value, event.CutMark) {
			break
		}
		attributes, text = append(attributes, attribute.KeyValue{Key: attribute.Key(key), Value: parseValue(value, quoted)}), rest
	}
	return attributes
}

// cutWord reads a word that is followed by separator, or by the end of text.
func cutWord(text, separator string) (word string, quoted bool, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		word, rest, _ = strings.Cut(text, separator)
		return word, false, rest, word != ""
	}
	literal, err := strconv.QuotedPrefix(text)
	if err == nil {
		word, err = strconv.Unquote(literal)
	}
	return word, true, strings.TrimPrefix(text[len(literal):], separator), err == nil
}

func parseValue(word string, quoted bool) attribute.Value {
	if quoted || word[0] > '9' && word != "true" && word != "false" && word != "NaN" {
		return attribute.StringValue(word)
	}
	if word == "true" || word == "false" {
		return attribute.BoolValue(word == "true")
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return attribute.Int64Value(n)
	}
	if x, err := strconv.ParseFloat(word, 64); err == nil {
		return attribute.Float64Value(x)
	}
	return attribute.StringValue(word)
}
