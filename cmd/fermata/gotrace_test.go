package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/trace"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event/gotrace"
)

// outputOf returns the standard output of a program that must succeed.
func outputOf(t *testing.T, stdin []byte, name string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return out
}

func saved(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "trace.out")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// explained returns the explanations in a run's output, whose parts must add up.
func explained(t *testing.T, output string) (all []analysis.Explanation) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(output), &all))
	for _, e := range all {
		var sum time.Duration
		for _, part := range e.Parts {
			assert.Positive(t, part.Time)
			sum += part.Time
		}
		assert.Equal(t, e.Length, sum)
		assert.NotEmpty(t, e.Verdict.Text)
	}
	return all
}

func assertBlamesTheRefresh(t *testing.T, subject string, e analysis.Explanation) {
	t.Helper()
	assert.Regexp(t, subject, e.Subject)
	assert.Regexp(t, `waiting for a mutex in lookUpPrice .* refreshPrices .* held it`, e.Verdict.Text)
	assert.Greater(t, e.Length, 300*time.Millisecond)
}

func TestAServiceIsExplainedFromGosTrace(t *testing.T) {
	prices := filepath.Join(t.TempDir(), "prices.exe")
	outputOf(t, nil, "go", "build", "-o", prices, "./testdata/prices")
	for way, subject := range map[string]string{
		"tasks": `^request "GET /price"$`, "func": `^request "main.servePrice"$`, "wrapped": `^request "main.servePrice"$`, "sampled": `^request "main.main.func\d"$`,
		"method": `^request "main.\(\*shop\).ServeHTTP"$`, "grpc": `^request "Health/Check"$`, "waits": `^wait in lookUpPrice `,
	} {
		t.Run(way, func(t *testing.T) {
			all := explained(t, fermata(t, "explain", "--json", "--top", "100", saved(t, outputOf(t, nil, prices, way))))
			assertBlamesTheRefresh(t, subject, all[0])
			assert.Equal(t, way != "waits", all[0].Usual > 0)
			for _, e := range all {
				assert.NotContains(t, e.Subject, "serveEarly", "its length is not known")
			}
		})
	}
	t.Run("from anywhere", func(t *testing.T) { testPlainInputs(t, outputOf(t, nil, prices, "tasks")) })
	t.Run("recording", func(t *testing.T) { testRecordedTrace(t, saved(t, outputOf(t, nil, prices, "recording"))) })
}

func testPlainInputs(t *testing.T, data []byte) {
	path := saved(t, data)
	want := fermata(t, "explain", path)
	assert.Equal(t, outcome{stdout: want}, fermataWith(t, data, "explain", "-"))
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked = append(asked, r.RequestURI)
		_, _ = w.Write(data)
	}))
	for _, end := range []string{"trace", "trace/?seconds=2", "trace%20"} {
		assert.Equal(t, want, fermata(t, "explain", server.URL+"/debug/pprof/"+end))
	}
	server.Close()
	assert.Equal(t, []string{"/debug/pprof/trace?seconds=5", "/debug/pprof/trace?seconds=2", "/debug/pprof/trace%20?seconds=5"}, asked)

	assert.Contains(t, fermata(t, "profile", "--slow", path), "main.refreshPrices")
	assert.Contains(t, fermataWith(t, data, "explain", "--trace", itsTrace, "-").stderr, "a plain Go trace has no trace ids")
	assert.Equal(t, statusFailed, fermataWith(t, data, "explain", "--from", "1h", "-").status)
	later := fermataWith(t, slices.Concat([]byte("go 1.99"), data[len("go 1.99"):]), "explain", "-")
	assert.Contains(t, later.stderr, "a later Go may have written")
	assert.Equal(t, statusFailed, later.status)
}

func testRecordedTrace(t *testing.T, dump string) {
	e := explained(t, fermata(t, "explain", "--json", dump))[0]
	assertBlamesTheRefresh(t, `^request "GET /price"$`, e)
	id := fmt.Sprintf("%x", e.Trace[:])

	exported := filepath.Join(t.TempDir(), "trace.out")
	fermata(t, "export", "--format", "gotrace", "--trace", id, "-o", exported, dump)
	assert.Contains(t, string(outputOf(t, nil, "go", "tool", "trace", "-d=parsed", exported)), "main.refreshPrices")

	for _, which := range [][]string{{"--slow"}, {"--trace", id}} {
		profile := func(order string) []string {
			text := fermata(t, slices.Concat([]string{"profile", "--sort", order, dump}, which)...)
			assert.NotContains(t, text, "ServeHTTP", "libraries' calls are left out")
			return regexp.MustCompile(`(?m)main\.(refreshPrices( \(timer\))?|lookUpPrice)$`).FindAllString(text, -1)
		}
		assert.Equal(t, "main.refreshPrices (timer)", profile("self")[0], which)
		byTotal := profile(" Total")
		assert.ElementsMatch(t, []string{"main.refreshPrices (timer)", "main.lookUpPrice", "main.refreshPrices"}, byTotal, which)
		assert.Equal(t, "main.lookUpPrice", byTotal[0], which)
	}
}

func TestACutTraceGivesWhatIsWholeAndSaysSo(t *testing.T) {
	flight := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: time.Hour})
	require.NoError(t, flight.Start())
	var file bytes.Buffer
	for _, name := range []string{"first", "second"} {
		_, task := trace.NewTask(t.Context(), name)
		task.End()
		file.Reset()
		must(flight.WriteTo(&file)) // which ends a generation
	}
	flight.Stop()
	var ends []int
	end, whole := gotrace.HeaderSize, 0 // where the generation with the first task ends
	must((&gotrace.Splitter{Found: func(_ gotrace.Generation, data []byte) {
		end += len(data)
		ends = append(ends, end)
		if bytes.Contains(data, []byte("\x05first")) {
			whole = end
		}
	}}).Write(file.Bytes()))

	for cut := gotrace.HeaderSize + 1; cut < file.Len(); cut++ {
		if slices.Contains(ends, cut) || cut%499 != 0 && (cut < whole-5 || cut > whole+100) && cut < file.Len()-5 {
			continue
		}
		o := fermataWith(t, file.Bytes()[:cut], "explain", "-")
		require.Contains(t, o.stderr, "Go's trace is cut", "at %d; generations end at %d", cut, ends)
		require.Equal(t, cut > whole, strings.Contains(o.stdout, `request "first"`), cut)
		require.Equal(t, map[bool]int{true: statusIncomplete, false: statusFailed}[cut > whole], o.status, cut)
	}
}

// buildConverter builds a program from a copy of the packages with which Go's tests read traces in text.
func buildConverter(t *testing.T, tracePackage string) string {
	dir := t.TempDir()
	files := map[string][]byte{"go.mod": []byte("module convert\ngo 1.26\n"), "main.go": contents(t, "testdata/convert.go.txt")}
	for _, name := range []string{"raw", "tracev2", "version"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		for _, path := range must(filepath.Glob(filepath.Join(tracePackage, name, "*.go"))) {
			files[filepath.Join(name, filepath.Base(path))] = bytes.ReplaceAll(contents(t, path), []byte(`"internal/trace/`), []byte(`"convert/`))
		}
	}
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	outputOf(t, nil, "go", "-C", dir, "build", "-o", "convert.exe")
	return filepath.Join(dir, "convert.exe")
}

func TestTheTracesInGosOwnTree(t *testing.T) {
	dir := filepath.Join(strings.TrimSpace(string(outputOf(t, nil, "go", "env", "GOROOT"))), "src/internal/trace")
	texts := must(filepath.Glob(filepath.Join(dir, "testdata/tests/*.test")))
	if len(texts) == 0 {
		t.Skip("this Go was installed without its test data")
	}
	convert, traces, broken := buildConverter(t, dir), map[string][]byte{}, map[string]bool{}
	for _, path := range texts {
		expected, text, _ := bytes.Cut(contents(t, path), []byte("-- trace --\n"))
		traces[filepath.Base(path)], broken[filepath.Base(path)] = outputOf(t, text, convert), bytes.Contains(expected, []byte("FAILURE"))
	}
	for _, path := range must(filepath.Glob(filepath.Join(dir, "internal/tracev1/testdata/*_good"))) {
		traces[filepath.Base(path)] = contents(t, path)
	}
	traces["annotations.go"] = outputOf(t, nil, "go", "run", filepath.Join(dir, "testdata/testprog/annotations.go"))
	for name, data := range traces {
		t.Run(name, func(t *testing.T) {
			o := fermataWith(t, data, "explain", "--json", "-")
			switch {
			case broken[name]:
				assert.Contains(t, o.stderr, "cut or damaged")
			case o.status == 0:
				assert.NotEmpty(t, explained(t, o.stdout))
			default:
				assert.Equal(t, "fermata: the Go trace has no task, no request, and no wait of a millisecond or more that anyone was waiting on\n", o.stderr)
			}
		})
	}
	for name, want := range map[string]string{
		"go122-task-across-generations.test": `^request "my task": \S+, from \S+ into the trace\n`,
		"user_task_region_1_19_good":         `^request "task0": 89.4µs, from \S+ into the trace\n`,
		"annotations.go":                     `^request "task0": \S+, from 2`,
	} {
		if data := traces[name]; data != nil {
			assert.Regexp(t, want, fermataWith(t, data, "explain", "-").stdout)
		}
	}
	if old := traces["stress_1_21_good"]; old != nil {
		assert.Contains(t, fermataWith(t, old[:len(old)/2], "explain", "-").stderr, "can be read only whole")
	}
}
