//go:build unix

package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"syscall"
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
	add("GET /notable").Attributes().PutStr("fermata.retained", "slow")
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
	await(t, "the kept traces", func() bool { return len(c.spans(t)) >= 5 })
	var kept []string
	for _, s := range c.spans(t) {
		kept = append(kept, strings.TrimSpace(s.Name()+" "+s.attr("fermata.safepoint_id")))
	}
	assert.ElementsMatch(t, []string{"GET /notable", "worker.pause", "task.queue 1", "safepoint slow", "GET /failed"}, kept)
	assert.NotContains(t, strings.ToLower(c.stderr.String()), "deprecated")
}

func TestLateExportsAreKeptAndSkewNoSpanMetric(t *testing.T) {
	c := startCollector(t, "0")
	// Every request is slow, and only the mark can make the Collector keep one: none is paused or fails.
	env := c.env("grpc", "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.2", "FERMATA_SLOW=1ns")
	l := startLedger(t, env, "-checkpoint-every", "0")
	l.drive(t, 300) // within the budget
	l.stop(t, syscall.SIGTERM)

	const calls = `traces_span_metrics_calls_total{span_kind="SPAN_KIND_SERVER"}`
	requests := l.sent + 1 // the load generator asks for the status first
	var late spans
	await(t, "each request to be kept or counted", func() bool {
		late = c.spans(t).where(func(s span) bool { return s.Kind() == ptrace.SpanKindServer })
		return len(late) > 0 && len(late)+c.count(t, calls) >= requests
	})
	assert.Len(t, late.with("fermata.retained", "slow").traces(), len(late))
	assert.Less(t, len(late), requests)
	c.awaitCount(t, calls, requests-len(late))
	c.awaitCount(t, `fermata_requests_retained_total{fermata_reason="slow",fermata_outcome="exported"}`, len(late))
}
