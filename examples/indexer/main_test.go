package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/runtime"
)

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestCountsAreExact(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var large strings.Builder
	const many = 300_000 // several buffers' worth
	for range many {
		fmt.Fprintf(&large, "w%d%c", random.IntN(1000), " \t\n\r\v\f"[random.IntN(6)])
	}
	write(t, dir, "sub/large", large.String())
	write(t, dir, "empty", "")
	write(t, dir, "one long word", strings.Repeat("x", 600_000))
	write(t, dir, "small", "  a\r\n\x1b[2J\xff a\u00a0b")

	var out, errs strings.Builder
	recorded := filepath.Join(t.TempDir(), "run.fermata")
	require.NoError(t, run(t.Context(), options{dir: dir, record: recorded}, &out, &errs))
	file, err := os.Open(recorded)
	require.NoError(t, err)
	defer file.Close()
	stops := 0
	for e, err := range recording.Read(file) {
		require.NoError(t, err)
		if e.Name() == "safepoint.begin" {
			stops++
		}
	}
	assert.Contains(t, out.String(), fmt.Sprintf("\n%d checkpoints", stops))
	assert.Contains(t, out.String(), fmt.Sprintf("%d words, 1004 distinct, in 4 files", many+4))
	assert.Regexp(t, `(?s)safepoint checkpoint.*├─ safepoint.begin.*safepoint.sync.*├─ vm.operation checkpoint.*└─ safepoint.end`, out.String())
	assert.Empty(t, errs.String())
}

func TestAMissingDirectoryIsOneLine(t *testing.T) {
	err := run(t.Context(), options{dir: filepath.Join(t.TempDir(), "no\nsuch")}, os.Stdout, os.Stderr)
	require.Error(t, err)
	assert.Regexp(t, `^".*no\\nsuch": [^\n]+$`, err.Error())
}

func TestAnUnreadableFileIsReportedAndSkipped(t *testing.T) {
	dir := t.TempDir()
	var skipped []error
	j := &job{
		rt: runtime.New(runtime.WithSlots(1)), skip: func(err error) { skipped = append(skipped, err) },
		files: []string{filepath.Join(dir, "gone"), dir, write(t, dir, "good", "one two")},
	}
	require.NoError(t, j.run(t.Context(), func() {}))
	assert.Len(t, skipped, 2)
	assert.Equal(t, int64(2), j.words())
}

func TestATornSnapshotIsCaught(t *testing.T) {
	assert.ErrorContains(t, snapshot{[]string{"a"}, []int64{2}, 1}.check(), "add up to 2, not 1")
}

func TestExportsWhenAsked(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-protobuf")
		assert.Equal(t, "/v1/traces", r.URL.Path)
		requests.Add(1)
	}))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	var out strings.Builder
	require.NoError(t, run(t.Context(), options{dir: t.TempDir()}, &out, &out))
	assert.Positive(t, requests.Load())
}

func TestAMistakeInTheOTLPVariablesIsAnError(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "collector")
	_, err := newExporter(t.Context())
	require.ErrorContains(t, err, "is not a URL")

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift")
	_, err = newExporter(t.Context())
	require.ErrorContains(t, err, `protocol is "thrift"`)
}
