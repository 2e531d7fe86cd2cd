//go:build unix

package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// The ledger's spans often match several policies at once, so these are made to match one each.
func TestEachSamplingPolicyKeepsItsOwnTraces(t *testing.T) {
	batch := ptrace.NewTraces()
	list := batch.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	add := func(name string) ptrace.Span {
		s := list.AppendEmpty()
		s.SetTraceID(pcommon.TraceID{byte(list.Len())})
		s.SetSpanID(pcommon.SpanID{1})
		s.SetName(name)
		return s
	}
	add("GET /plain")
	add("task.queue")
	add("safepoint quick").Attributes().PutInt("fermata.safepoint_id", 1)
	add("worker.pause")
	add("task.queue").Attributes().PutInt("fermata.safepoint_id", 1)
	add("safepoint slow").Attributes().PutBool("fermata.slow", true)
	add("GET /failed").Status().SetCode(ptrace.StatusCodeError)
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(batch)
	require.NoError(t, err)

	c := startCollector(t, "0")
	response, err := http.Post("http://"+c.http+"/v1/traces", "application/x-protobuf", bytes.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	await(t, "the kept traces", func() bool { return len(c.spans(t)) >= 4 })
	var kept []string
	for _, s := range c.spans(t) {
		kept = append(kept, strings.TrimSpace(s.Name()+" "+s.attr("fermata.safepoint_id")))
	}
	assert.ElementsMatch(t, []string{"worker.pause", "task.queue 1", "safepoint slow", "GET /failed"}, kept)
	assert.NotContains(t, strings.ToLower(c.stderr.String()), "deprecated")
}
