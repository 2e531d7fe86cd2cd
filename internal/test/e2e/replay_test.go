//go:build unix

package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReplayLosesNoSpan(t *testing.T) {
	const stops = 400 // each makes at least six spans: more than the SDK's queue would hold
	dir := t.TempDir()
	l := startLedger(t, nil, "-trace=false", "-record-dir", dir, "-accounts", "10", "-checkpoint-every", "0")
	for range stops - 1 {
		l.checkpoint(t)
	}
	require.Equal(t, stops, l.stop(t, syscall.SIGTERM).Checkpoint)

	overBothProtocols(t, func(t *testing.T, protocol string) {
		c := startCollector(t, "100")
		out := fermataProgram.run(t, c.env(protocol), "export", "--otlp", dir)
		var sent, leftOut int
		_, err := fmt.Sscanf(out, "sent %d spans; left out %d", &sent, &leftOut)
		require.NoError(t, err, out)
		assert.Zero(t, leftOut)

		await(t, "the spans", func() bool { return len(c.spans(t)) >= sent })
		all := c.spans(t)
		assert.Len(t, all, sent)
		assert.Len(t, all.named("ledger.save"), stops)
		traces, roots := all.traces(), all.named("safepoint checkpoint")
		require.Len(t, roots, stops)
		for _, root := range roots {
			require.True(t, traces[root.TraceID()].wholeStop())
			assertStop(t, traces[root.TraceID()])
		}
	})
}
