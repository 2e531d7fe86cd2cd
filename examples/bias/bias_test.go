// Package bias holds three programs that show safepoint bias. See docs/profiling.md.
package bias

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/export"
)

func goCommand(t *testing.T, args ...string) string {
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func samplesOf(t *testing.T, program, length string) analysis.Samples {
	path := filepath.Join(t.TempDir(), "run.fermata")
	goCommand(t, "run", "./"+program, "-o", path, "-for", length)
	src, err := source.Path(path)
	require.NoError(t, err)
	samples, err := analysis.ReadSamples(t.Context(), src, &analysis.SampleFilter{Worker: program})
	require.NoError(t, err)
	return samples
}

func shares(p analysis.Profile, name string) (self, total float64) {
	for _, row := range p.Rows {
		if row.Name == name {
			return 100 * float64(row.Self) / float64(p.Total), 100 * float64(row.Total) / float64(p.Total)
		}
	}
	return 0, 0
}

func TestWallSamplesBlameMainAndCPUSamplesDoNot(t *testing.T) {
	samples := samplesOf(t, "hash", "1500ms")
	wall, _ := shares(samples.Profile(analysis.Wall, false, 100), "main.main")
	cpu, _ := shares(samples.Profile(analysis.CPU, false, 100), "main.main")
	assert.Greater(t, wall, 90.0)
	assert.Less(t, cpu, 10.0)
	assert.Contains(t, samples.Profile(analysis.Wall, false, 1).Notes, analysis.Biased)
}

func TestTheLookUpLineIsTheTopLine(t *testing.T) {
	code, err := os.ReadFile("lookup/main.go")
	require.NoError(t, err)
	lineOf := func(text string) string {
		return fmt.Sprint("main.lookUp main.go:", 1+slices.IndexFunc(strings.Split(string(code), "\n"), func(line string) bool { return strings.Contains(line, text) }))
	}
	samples := samplesOf(t, "lookup", "2s")
	assert.Equal(t, lineOf("the look-up line"), samples.Profile(analysis.CPU, true, 1).Rows[0].Name)
	assert.Equal(t, lineOf("w.Poll()"), samples.Profile(analysis.Wall, true, 1).Rows[0].Name)
	gaps := samples.Bias(true, 5).Gaps
	i := slices.IndexFunc(gaps, func(g analysis.Gap) bool { return g.Poll == lineOf("w.Poll()") })
	require.GreaterOrEqual(t, i, 0)
	assert.Equal(t, lineOf("the look-up line"), gaps[i].Hottest)
}

func TestCPUSamplesFindAKnownSplit(t *testing.T) {
	samples := samplesOf(t, "split", "6s")
	for name, want := range map[string]float64{"main.seventy": 70, "main.twenty": 20, "main.ten": 10} {
		_, got := shares(samples.Profile(analysis.CPU, false, 100), name)
		assert.InDelta(t, want, got, 3, name)
	}

	file, err := os.Create(filepath.Join(t.TempDir(), "cpu.pb.gz"))
	require.NoError(t, err)
	require.NoError(t, export.Pprof(file, samples, analysis.CPU))
	require.NoError(t, file.Close())
	assert.Regexp(t, `(6[7-9]|7[0-2])(\.\d+)?% +main.seventy`, goCommand(t, "tool", "pprof", "-top", "-tagfocus", "worker=split", file.Name()))
	var folded strings.Builder
	require.NoError(t, export.Folded(&folded, samples, analysis.CPU))
	assert.Regexp(t, `(?m)^runtime.main;main.main;main.seventy;main.work \d+$`, folded.String())
}
