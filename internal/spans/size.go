package spans

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
)

// The SDK sends 512 spans at a time, the host's among them, and a gRPC receiver refuses the whole
// batch past 4 MiB. A limit in bytes a second cannot prevent that, because a batch may gather for any
// length of time. So each span earns bytesPerSpan, and a span may be larger only with what others
// left. Any 512 spans then come to 2.5 MiB at most, and a little more for each second between them.
const (
	bytesPerSpan = 3 << 10
	maxSaved     = 1 << 20
	// bytesPerSecond lets large spans that are rare stay whole. It adds 480 KiB in the 30 seconds
	// that the SDK waits for a backend.
	bytesPerSecond = 16 << 10

	// What OTLP adds to a span's texts, rounded up: ids, times and a link; and each attribute's framing and number.
	spanOverhead      = 256
	attributeOverhead = 24
)

// A byteBudget is how many bytes spans may have beyond bytesPerSpan.
type byteBudget struct {
	saved  int
	filled time.Time
}

// allowance returns how large the next span may be.
func (b *byteBudget) allowance(now time.Time) int {
	earned := min(now.Sub(b.filled).Seconds()*bytesPerSecond, maxSaved)
	b.saved, b.filled = min(b.saved+int(earned), maxSaved), now
	return b.saved + bytesPerSpan
}

func (b *byteBudget) spend(size int) { b.saved += bytesPerSpan - size }

// A content is what a span says, beside its times.
type content struct {
	name, status string
	attributes   []attribute.KeyValue
	link         trace.SpanContext // invalid if there is none
	stateBytes   int               // of the tracestates that it will carry, which cannot be cut
}

// set adds an attribute, or replaces the one with its key.
func (c *content) set(a attribute.KeyValue) {
	c.attributes = append(slices.DeleteFunc(c.attributes, func(other attribute.KeyValue) bool { return other.Key == a.Key }), a)
}

// size returns how many bytes the span takes if each of its texts is cut to limit.
func (c *content) size(limit int) int {
	size := spanOverhead + c.stateBytes + min(len(c.name), limit) + min(len(c.status), limit)
	for _, a := range c.attributes {
		size += attributeOverhead + len(a.Key) + min(len(a.Value.AsString()), limit)
	}
	return size
}

// minText is the least that a text is cut to. If that is not enough, the last attributes go.
const minText = 32

// shorten cuts the longest texts, each with a mark, until the span takes at most allowed bytes.
func (c *content) shorten(allowed int) {
	limit := allowed
	for limit > minText && c.size(limit) > allowed {
		limit -= limit / 16
	}
	for len(c.attributes) > 0 && c.size(limit) > allowed {
		c.attributes = slices.Delete(c.attributes, len(c.attributes)-1, len(c.attributes))
	}
	c.name, c.status = event.Cut(c.name, limit), event.Cut(c.status, limit)
	for i, a := range c.attributes {
		if text := a.Value.AsString(); len(text) > limit {
			c.attributes[i].Value = attribute.StringValue(event.Cut(text, limit))
		}
	}
}
