//go:build unix

package e2e

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A collector is a running Collector, with the configuration of examples/collector.
type collector struct {
	*process
	grpc, http, prometheus string // addresses
	file                   string // where the spans that it keeps end up
}

// startCollector keeps so many percent of ordinary traces. Env overrides its variables.
func startCollector(t *testing.T, baseline string, env ...string) *collector {
	t.Helper()
	for try := 1; ; try++ {
		addrs := freeAddrs(t, 4)
		c := &collector{grpc: addrs[0], http: addrs[1], prometheus: addrs[2], file: filepath.Join(t.TempDir(), "spans.json")}
		c.process = collectorProgram.start(t, append([]string{
			"COLLECTOR_GRPC_ADDR=" + c.grpc, "COLLECTOR_HTTP_ADDR=" + c.http, "COLLECTOR_PROMETHEUS_ADDR=" + c.prometheus,
			"COLLECTOR_BACKEND_URL=http://" + addrs[3], "BACKEND_ADDR=" + addrs[3], "BACKEND_FILE=" + c.file,
			"COLLECTOR_DECISION_WAIT=2s", "COLLECTOR_BASELINE_PERCENT=" + baseline,
		}, env...), "--config", "../../../examples/collector/config.yaml", "--config", "testdata/overlay.yaml")
		await(t, "the Collector to start", func() bool { return !c.running() || strings.Contains(c.stderr.String(), "Everything is ready") })
		if c.running() {
			return c
		}
		// The Collector cannot pick its own ports, and another process may take one first.
		require.True(t, try < 5 && strings.Contains(c.stderr.String(), "address already in use"), "the Collector exited")
	}
}

func freeAddrs(t *testing.T, n int) (addrs []string) {
	t.Helper()
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close() // only at the end, so that they differ
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

// overBothProtocols runs test with each value of OTEL_EXPORTER_OTLP_PROTOCOL.
func overBothProtocols(t *testing.T, test func(t *testing.T, protocol string)) {
	t.Run("http", func(t *testing.T) { test(t, "http/protobuf") })
	t.Run("grpc", func(t *testing.T) { test(t, "grpc") })
}

// env points a program at the Collector. Its exports are frequent, and none times out.
func (c *collector) env(protocol string, more ...string) []string {
	addr := c.http
	if protocol == "grpc" {
		addr = c.grpc
	}
	return append([]string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + addr,
		"OTEL_BSP_SCHEDULE_DELAY=100", "OTEL_METRIC_EXPORT_INTERVAL=200",
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_METRIC_EXPORT_TIMEOUT=3600000",
	}, more...)
}
