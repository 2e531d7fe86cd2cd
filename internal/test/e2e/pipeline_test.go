//go:build unix

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	transferSpan = "POST /transfer"
	stopsCounted = `fermata_safepoint_begin_duration_seconds_count{job="ledger",fermata_operation="checkpoint",fermata_outcome="stopped"}`
)

// straggling makes nearly every checkpoint wait for the compactor.
var straggling = []string{"-straggle", "60ms", "-compact-every", "1ms", "-checkpoint-every", "20ms"}

// heldRequest finds a pause that blames the compactor, once its request and its stop have arrived too.
func heldRequest(all spans) (pause span, request, stop spans, ok bool) {
	traces := all.traces()
	for _, pause := range all.named("worker.pause").with("fermata.straggler", "compactor") {
		if request := traces[pause.TraceID()]; len(request.named(transferSpan)) > 0 && pause.Links().Len() > 0 {
			if stop := traces[pause.Links().At(0).TraceID()]; stop.wholeStop() {
				return pause, request, stop, true
			}
		}
	}
	return span{}, nil, nil, false
}

func showsTheLoop(s span) bool {
	return s.Name() == "safepoint.straggler" && strings.Contains(s.attr("code.stacktrace"), "hashWithoutPolling")
}

func TestAPausedRequestSurvivesSamplingAndExplainsItself(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol string) {
		c := startCollector(t, "0")
		// The queue has room for every request, so that they can be counted exactly.
		l := startLedger(t, c.env(protocol, "OTEL_BSP_MAX_QUEUE_SIZE=1000000"), straggling...)
		await(t, "a paused request, and a straggler's stack", func() bool {
			l.drive(t, 500)
			all := c.spans(t)
			_, _, _, found := heldRequest(all)
			return found && len(all.where(showsTheLoop)) > 0
		})
		last := l.stop(t, syscall.SIGTERM)
		assert.Equal(t, l.moved, last.Transfers)
		assert.Empty(t, l.stderr.String())

		pause, request, stop, _ := heldRequest(c.spans(t))
		assertInside(t, request.only(t, transferSpan), pause)
		assert.Equal(t, "checkpoint", pause.attr("fermata.operation"))
		assert.Equal(t, "transfer", pause.attr("fermata.worker"))
		assertStop(t, stop)
		root := stop.only(t, "safepoint checkpoint")
		assert.Equal(t, root.SpanID(), pause.Links().At(0).SpanID())
		assert.Equal(t, root.attr("fermata.safepoint_id"), pause.attr("fermata.safepoint_id"))
		assert.Equal(t, "true", root.attr("fermata.slow"))
		assert.NotEmpty(t, stop.named("safepoint.straggler").with("fermata.worker", "compactor"))

		c.awaitCount(t, stopsCounted, last.Checkpoint)
		c.awaitCount(t, `traces_span_metrics_calls_total{span_name="`+transferSpan+`"}`, l.sent)
		await(t, "only paused requests to have been kept", func() bool { // a trace may come in two batches
			all := c.spans(t)
			paused := all.named("worker.pause").traces()
			return len(all.named(transferSpan).where(func(s span) bool { return paused[s.TraceID()] == nil })) == 0
		})
		assert.Less(t, len(c.spans(t).named(transferSpan)), l.sent)
	})
}

func TestMetricsCountStopsThatMakeNoSpan(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol string) {
		c := startCollector(t, "100")
		l := startLedger(t, c.env(protocol), "-checkpoint-every", "0", "-trace-settings", "safepoint.begin:threshold=1h")
		for range 25 {
			l.checkpoint(t)
		}
		require.Equal(t, 26, l.stop(t, syscall.SIGINT).Checkpoint)
		c.awaitCount(t, stopsCounted, 26)
		c.awaitCount(t, `fermata_operation_duration_seconds_count{fermata_operation="checkpoint",fermata_kind="stop"}`, 26)
		await(t, "the requests' spans", func() bool { return len(c.spans(t).named("POST /checkpoint")) == 25 })
		assert.Len(t, c.spans(t), 25)
	})
}

func TestAFailedStopSurvivesHeadSampling(t *testing.T) {
	c := startCollector(t, "0")
	l := startLedger(t, c.env("grpc", "OTEL_TRACES_SAMPLER=always_off"), stalling...)
	var stop spans
	await(t, "a stop that timed out", func() bool {
		all := c.spans(t)
		for id := range all.named("safepoint checkpoint").with("error.type", "timeout").with("fermata.straggler", "compactor").traces() {
			stop = all.traces()[id]
			if stop.wholeStop() {
				return true
			}
		}
		return false
	})
	assertStop(t, stop)
	status := stop.only(t, "safepoint checkpoint").Status()
	assert.Equal(t, ptrace.StatusCodeError, status.Code())
	assert.Contains(t, status.Message(), `"compactor"`)
	assert.True(t, l.running(), "a failed checkpoint does not end the service")
}
