// Package bias holds three programs that show safepoint bias. See docs/profiling.md.
package bias

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func goCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	return out
}

// fermata runs the command. In a copy of this example, -mod=mod adds what the command needs to go.mod.
func fermata(t *testing.T, args ...string) []byte {
	t.Helper()
	return goCommand(t, append([]string{"run", "-mod=mod", "github.com/fermata-go/fermata/cmd/fermata"}, args...)...)
}

// A recording is a run of one of the programs, whose worker has the program's name.
type recording struct{ program, path string }

func record(t *testing.T, program, length string) recording {
	path := filepath.Join(t.TempDir(), "run.fermata")
	goCommand(t, "run", "./"+program, "-o", path, "-for", length)
	return recording{program, path}
}

// A profile is what "fermata profile --json" prints. Only --bias gives gaps.
type profile struct {
	Notes []string
	Total float64 `json:"total_ns"`
	Rows  []struct {
		Name  string
		Self  float64 `json:"self_ns"`
		Total float64 `json:"total_ns"`
	}
	Gaps []gap
}

type gap struct{ Poll, Hottest string }

func (r recording) profile(t *testing.T, flags ...string) (p profile) {
	out := fermata(t, append([]string{"profile", r.path, "--json", "--top", "100", "--worker", r.program}, flags...)...)
	require.NoError(t, json.Unmarshal(out, &p))
	require.NotEmpty(t, p.Rows)
	return p
}

// shares returns a function's self and total time, in percent.
func (p profile) shares(function string) (self, total float64) {
	for _, row := range p.Rows {
		if row.Name == function {
			return 100 * row.Self / p.Total, 100 * row.Total / p.Total
		}
	}
	return 0, 0
}

func TestWallSamplesBlameMainAndCPUSamplesDoNot(t *testing.T) {
	run := record(t, "hash", "1500ms")
	wall := run.profile(t, "--wall")
	byWall, _ := wall.shares("main.main")
	byCPU, _ := run.profile(t).shares("main.main")
	assert.Greater(t, byWall, 90.0)
	assert.Less(t, byCPU, 10.0)
	assert.Contains(t, strings.Join(wall.Notes, "\n"), "Wall samples are biased")
}

func TestTheLookUpLineIsTheTopLine(t *testing.T) {
	code, err := os.ReadFile("lookup/main.go")
	require.NoError(t, err)
	lineOf := func(text string) string {
		return fmt.Sprint("main.lookUp main.go:", 1+slices.IndexFunc(strings.Split(string(code), "\n"), func(line string) bool { return strings.Contains(line, text) }))
	}
	run := record(t, "lookup", "2s")
	assert.Equal(t, lineOf("the look-up line"), run.profile(t, "--lines").Rows[0].Name)
	assert.Equal(t, lineOf("w.Poll()"), run.profile(t, "--lines", "--wall").Rows[0].Name)
	assert.Contains(t, run.profile(t, "--lines", "--bias").Gaps, gap{Poll: lineOf("w.Poll()"), Hottest: lineOf("the look-up line")})
}

func TestCPUSamplesFindAKnownSplit(t *testing.T) {
	run := record(t, "split", "6s")
	cpu := run.profile(t)
	for function, want := range map[string]float64{"main.seventy": 70, "main.twenty": 20, "main.ten": 10} {
		_, got := cpu.shares(function)
		assert.InDelta(t, want, got, 3, function)
	}

	pprof := filepath.Join(t.TempDir(), "cpu.pb.gz")
	fermata(t, "export", "--format", "pprof", "--worker", "split", "-o", pprof, run.path)
	assert.Regexp(t, `(6[7-9]|7[0-2])(\.\d+)?% +main.seventy`, string(goCommand(t, "tool", "pprof", "-top", "-tagfocus", "worker=split", pprof)))
	assert.Regexp(t, `(?m)^runtime.main;main.main;main.seventy;main.work \d+$`, string(fermata(t, "export", "--format", "folded", run.path)))
}
