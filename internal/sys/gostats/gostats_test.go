package gostats

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	integer   = "/gc/cycles/total:gc-cycles"
	float     = "/cpu/classes/gc/total:cpu-seconds"
	histogram = "/sched/pauses/total/gc:seconds"
	removed   = "/no/such/metric:bytes"
)

func TestThisGoReportsDemand(t *testing.T) {
	running, _, ok := Demand()
	require.True(t, ok)
	require.Positive(t, running, "the caller is running")
	_, ok = Runnable()
	require.True(t, ok)
}

func TestDemandIsUnknownIfAMetricIsRemovedOrChangesKind(t *testing.T) {
	for _, metric := range []*string{&runningMetric, &runnableMetric} {
		original := *metric
		for _, *metric = range []string{removed, float, histogram} {
			running, runnable, ok := Demand()
			require.False(t, ok, *metric)
			require.Zero(t, running+runnable)
			_, ok = Runnable()
			require.Equal(t, metric == &runningMetric, ok, *metric)
		}
		*metric = original
	}
}

func TestReaderReadsWhatIsMissingAsZero(t *testing.T) {
	r := NewReader(integer, float, histogram, removed)
	before := r.Uint64(integer)
	runtime.GC()
	r.Read()
	require.Greater(t, r.Uint64(integer), before)
	for _, name := range []string{integer, float, histogram, removed, "/not/asked/for:bytes"} {
		require.Equal(t, name == integer, r.Uint64(name) > 0, name)
		require.Equal(t, name == float, r.Float64(name) > 0, name)
		require.Equal(t, name == histogram, len(r.Histogram(name).Counts) > 0, name)
	}
}
