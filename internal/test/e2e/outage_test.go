//go:build unix

package e2e

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// No export times out within a test, so whatever waited for one would never finish.
func TestADeadOrHungCollectorHoldsNothingUp(t *testing.T) {
	for name, outage := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "hung": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, protocol string) {
				c, data := startCollector(t, "0"), t.TempDir()
				l := startLedger(t, c.env(protocol), "-data", data, "-checkpoint-every", "0", "-shutdown-timeout", "1s")
				l.drive(t, 200)
				l.checkpoint(t)
				c.awaitCount(t, stopsCounted, 1)

				c.signal(t, outage)
				const rounds = 10
				for round := range rounds {
					l.drive(t, 400) // in all, more than the SDK's queue holds
					assert.Equal(t, progress{round + 2, l.moved}, l.checkpoint(t))
				}
				assert.Equal(t, progress{rounds + 2, l.moved}, l.stop(t, syscall.SIGTERM))
				assert.Contains(t, l.stderr.String(), "telemetry was lost")

				restarted := startLedger(t, nil, "-data", data, "-checkpoint-every", "0")
				assert.Equal(t, progress{rounds + 3, l.moved}, restarted.stop(t, syscall.SIGINT))
				assert.Empty(t, restarted.stderr.String(), "with no backend the ledger is quiet")
			})
		})
	}
}
