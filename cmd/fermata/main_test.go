package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

var update = flag.Bool("update", false, "rewrite the expected output")

// version1 and version2 were written by those formats' writers. They never change, and both have itsTrace.
const (
	version1 = "../../internal/event/format/testdata/v1.fermata"
	version2 = "../../internal/event/format/testdata/v2.fermata"
	itsTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
)

type outcome struct {
	stdout, stderr string
	status         int
}

func fermataWith(t *testing.T, stdin []byte, args ...string) outcome {
	var stdout, stderr strings.Builder
	status := run(t.Context(), args, bytes.NewReader(stdin), &stdout, &stderr)
	return outcome{stdout.String(), stderr.String(), status}
}

// fermata returns the output of a run that must succeed.
func fermata(t *testing.T, args ...string) string {
	t.Helper()
	o := fermataWith(t, nil, args...)
	require.Equal(t, outcome{stdout: o.stdout}, o)
	return o.stdout
}

func contents(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestVersion1ReadsAsEver(t *testing.T) { assertGolden(t, version1, "", goldenCommands) }

func TestVersion2ReadsAsEver(t *testing.T) {
	assertGolden(t, version2, "v2.", []string{"summary", "summary --json", "print", "print --json", "print --trace " + itsTrace, "requests", "requests --json"})
}

// assertGolden compares the output of each command with the file that is named for it, after prefix.
func assertGolden(t *testing.T, recording, prefix string, commands []string) {
	for _, command := range commands {
		name := strings.NewReplacer(" --", ".", " "+itsTrace, "").Replace(command)
		got, path := fermata(t, append(strings.Fields(command), recording)...), "testdata/"+prefix+name+".golden"
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
		}
		assert.Equal(t, string(contents(t, path)), got, command)
		assert.False(t, strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }), "%s prints a control code", command)
		for decoder := json.NewDecoder(strings.NewReader(got)); strings.HasSuffix(command, "json") && decoder.More(); {
			require.NoError(t, decoder.Decode(new(json.RawMessage)), command)
		}
	}
}

var goldenCommands = []string{"summary", "summary --json", "print", "print --json", "pauses", "pauses --json", "explain", "explain --json", "profile --stragglers"}

func names(t *testing.T, args ...string) (names []string) {
	for line := range strings.Lines(fermata(t, append([]string{"print", "--json", version1}, args...)...)) {
		var e struct{ Name string }
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		names = append(names, e.Name)
	}
	return names
}

func TestFilters(t *testing.T) {
	assert.Equal(t, []string{"db.query", "worker.pause", "worker.pause", "db.query"}, names(t, "-e", " DB.* ", "-e", "worker.*, worker.block:off"))
	assert.ElementsMatch(t, []string{"safepoint.straggler", "safepoint.begin"}, names(t, "-e", "safepoint.*", "--min-duration", "30 MS"))
	for _, id := range []string{itsTrace, strings.ToUpper(itsTrace) + "\r\n", "00-" + itsTrace + "-0102030405060708-01", "Traceparent: 00-" + itsTrace + "-0102030405060708-01"} {
		assert.Equal(t, []string{"worker.pause", "worker.block", "db.query", "task.run"}, names(t, "--trace", id), id)
	}
	assert.Equal(t, []string{"db.query"}, names(t, "-e", "db.query", "--to", "10ms"))
	assert.Equal(t, names(t), names(t, "--from", "2001-01-01 00:00:00z", "--to", "9999-01-01T00:00:00+02:00"))
	assert.Equal(t, outcome{stderr: "fermata: no event passes the filters; fermata summary says what the recording covers\n"}, fermataWith(t, nil, "print", "--from", "1h", version1))
	assert.Contains(t, fermataWith(t, nil, "export", "--min-duration", "1h", version1).stderr, "no event passes the filters")
	assert.Contains(t, fermataWith(t, nil, "print", "-e", "db.qeury", version1).stderr, `the nearest is "db.query"`)
}

func TestAStragglersCauseChoosesTheirSamples(t *testing.T) {
	for _, cause := range []string{"computing", "not_scheduled"} {
		assert.Equal(t, fermata(t, "profile", "--stragglers", "--state", cause, version1), fermata(t, "profile", "--state", cause, version1))
	}
}

func TestExitStatuses(t *testing.T) {
	whole := contents(t, version1)
	for _, test := range []struct {
		args   string
		stdin  []byte
		status int
		stderr string
	}{
		{"summary -", whole, 0, ""},
		{"--version", nil, 0, ""},
		{"completion bash", nil, 0, ""},
		{"summary -", append(whole, whole[:100]...), 3, "standard input: the recording is incomplete: it stops short"},
		{"summary -", nil, 1, "it is empty"},
		{"pauses main.go", nil, 1, "main.go: not a Fermata recording"},
		{"print no-such-file", nil, 1, "no-such-file"},
		{"summary testdata", nil, 1, "no file named *.fermata"},
		{"summary", nil, 2, "give at least one recording"},
		{"sumary", nil, 2, "summary"},
		{"print --from noon -", nil, 2, "give a time with its zone"},
		{"print --trace 123 -", nil, 2, "32 hexadecimal digits"},
		{"explain --trace 00-" + itsTrace + "-0102030405060708-01 -", whole, 0, ""},
		{"explain --safepoint 2 -", whole, 0, ""},
		{"explain --safepoint 3 -", whole, 1, "no stop with id 3"},
		{"explain --trace " + strings.Repeat("1", 32) + " -", whole, 1, "no event of trace"},
		{"explain --from 1h -", whole, 1, "in that window"},
		{"profile --state asleep -", nil, 2, "timed_waiting"},
		{"export --wall -", nil, 2, "--wall does not apply"},
		{"pauses --top 0 -", nil, 2, "at least 1"},
		{"dump URL out.fermata", nil, 2, "a file goes after -o"},
		{"settings URL default, db.*", nil, 2, "in quotes"},
		{"version", nil, 0, ""},
		{"help", nil, 0, ""},
		{"help explain", nil, 0, ""},
		{"help Explain", nil, 2, "Did you mean this?\n\texplain"},
		{"completion tcsh", nil, 2, "bash, zsh, fish or powershell"},
		{"export --format xml -", nil, 2, `not "xml"`},
		{"export -o " + version1 + " " + version1, nil, 2, "the recording itself"},
	} {
		o := fermataWith(t, test.stdin, strings.Fields(test.args)...)
		assert.Equal(t, test.status, o.status, test.args)
		assert.Contains(t, o.stderr, test.stderr, test.args)
		assert.Equal(t, test.status == 0 || test.status == 3, o.stdout != "", test.args)
	}
}

func TestALongFlagWithOneDashIsNotAShortOne(t *testing.T) {
	whole := contents(t, version1)
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{"export -otlp -": "--otlp", "report - -output=a": "--output", "pauses -top 1 -": "--top", "-help": "--help"} {
		o := fermataWith(t, whole, strings.Fields(args)...)
		assert.Equal(t, statusUsage, o.status, args)
		assert.Contains(t, o.stderr, "two dashes: "+want, args)
	}
	assert.Empty(t, must(os.ReadDir(".")))
	assert.Zero(t, fermataWith(t, whole, "report", "-oa.html", "-").status)
	assert.Contains(t, fermataWith(t, nil, "print", "--", "-json").stderr, "-json: ")
}

func TestAnExportWithNothingInItSaysWhy(t *testing.T) {
	var file bytes.Buffer
	rec := must(recording.Start(recording.WithSettings(testutil.Settings(t, "*:off"))))
	require.NoError(t, rec.Close(t.Context()))
	must(rec.WriteTo(&file))
	for format, why := range map[string]string{"perfetto": "has no event", "pprof": "no CPU samples", "folded": "no CPU samples"} {
		o := fermataWith(t, file.Bytes(), "export", "--format", format, "-")
		assert.Contains(t, o.stderr, why, format)
		assert.Zero(t, o.status, format)
	}
}

var ticked = events.Define[struct{ N int }]("test.tick")

func TestADirectoryIsOneRecordingWithNothingTwice(t *testing.T) {
	dir := t.TempDir()
	for range 2 { // as across a restart
		rec, err := recording.Start(recording.WithDir(dir), recording.WithSettings(testutil.Settings(t, "test.tick")))
		require.NoError(t, err)
		for n := range 3 {
			ticked.Emit(t.Context(), struct{ N int }{n})
			file, err := os.CreateTemp(dir, "dump-*.fermata")
			require.NoError(t, err)
			_, err = rec.WriteTo(file)
			require.NoError(t, err)
			require.NoError(t, file.Close())
		}
		require.NoError(t, rec.Close(t.Context()))
	}
	assert.Contains(t, fermata(t, "summary", dir), "\n6 events, 0 lost\n")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "empty.fermata"), nil, 0o600))
	o := fermataWith(t, nil, "summary", dir)
	assert.Contains(t, o.stdout, "\n6 events, 0 lost\n")
	assert.Equal(t, statusIncomplete, o.status)
}
