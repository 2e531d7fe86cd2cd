//go:build unix

package e2e

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

type span struct{ ptrace.Span }

// attr returns an attribute as text, or "" if there is none.
func (s span) attr(key string) string {
	if v, ok := s.Attributes().Get(key); ok {
		return v.AsString()
	}
	return ""
}

type spans []span

// spans returns all that the Collector has kept so far.
func (c *collector) spans(t *testing.T) (all spans) {
	t.Helper()
	file, err := os.ReadFile(c.file)
	require.NoError(t, err)
	for line := range bytes.Lines(file) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // it is still being written
		}
		batch, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
		require.NoError(t, err)
		for _, resource := range batch.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, s := range scope.Spans().All() {
					all = append(all, span{s})
				}
			}
		}
	}
	return all
}

func (ss spans) where(keep func(span) bool) spans {
	return slices.DeleteFunc(slices.Clone(ss), func(s span) bool { return !keep(s) })
}

func (ss spans) named(name string) spans {
	return ss.where(func(s span) bool { return s.Name() == name })
}

func (ss spans) with(key, value string) spans {
	return ss.where(func(s span) bool { return s.attr(key) == value })
}

func (ss spans) traces() map[pcommon.TraceID]spans {
	traces := map[pcommon.TraceID]spans{}
	for _, s := range ss {
		traces[s.TraceID()] = append(traces[s.TraceID()], s)
	}
	return traces
}

func (ss spans) only(t *testing.T, name string) span {
	t.Helper()
	found := ss.named(name)
	require.Len(t, found, 1, name)
	return found[0]
}

// wholeStop reports whether all of a checkpoint's trace has arrived.
func (ss spans) wholeStop() bool {
	begins := ss.named("safepoint.begin")
	if len(begins) != 1 {
		return false
	}
	attempts, _ := begins[0].Attributes().Get("fermata.attempts")
	stragglers, _ := begins[0].Attributes().Get("fermata.stragglers")
	return int64(len(ss)) == 4+min(attempts.Int(), 64)+stragglers.Int()
}

// assertStop checks the shape of a checkpoint's trace, and the order of its phases.
func assertStop(t *testing.T, trace spans) {
	t.Helper()
	root, begin := trace.only(t, "safepoint checkpoint"), trace.only(t, "safepoint.begin")
	operation, end := trace.only(t, "vm.operation checkpoint"), trace.only(t, "safepoint.end")
	assert.True(t, root.ParentSpanID().IsEmpty())
	for _, s := range []span{begin, operation, end} {
		assertInside(t, root, s)
	}
	for _, s := range slices.Concat(trace.named("safepoint.sync"), trace.named("safepoint.straggler")) {
		assertInside(t, begin, s)
	}
	assert.LessOrEqual(t, begin.EndTimestamp(), operation.StartTimestamp())
	assert.LessOrEqual(t, operation.EndTimestamp(), end.StartTimestamp())
}

func assertInside(t *testing.T, parent, child span) {
	t.Helper()
	assert.Equal(t, parent.SpanID(), child.ParentSpanID(), child.Name())
	assert.LessOrEqual(t, parent.StartTimestamp(), child.StartTimestamp(), child.Name())
	assert.LessOrEqual(t, child.EndTimestamp(), parent.EndTimestamp(), child.Name())
}
