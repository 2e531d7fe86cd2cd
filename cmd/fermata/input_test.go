package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/trace"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

// version1Restart was written by the first format's writer: two runs with a stop each, and beside the
// first one's stream of 40,000 events, a dump that has lost the oldest of them.
const version1Restart = "../../internal/event/format/testdata/v1-restart"

// recordRestart makes a directory like version1Restart in today's format.
func recordRestart(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"before", "after"} {
		rec := must(recording.Start(recording.WithDir(dir), recording.WithMaxBytes(1<<20), recording.WithSettings(testutil.Settings(t, "test.*, safepoint.*, vm.*"))))
		require.NoError(t, safepoint.New().StopTheWorld(t.Context(), name, func(context.Context) error { return nil }))
		for n := 0; n < 40_000 && name == "before"; n++ {
			ticked.Emit(t.Context(), struct{ N int }{n})
		}
		file := must(os.Create(filepath.Join(dir, name+".fermata")))
		must(rec.WriteTo(file))
		require.NoError(t, file.Close())
		require.NoError(t, rec.Close(t.Context()))
	}
	return dir
}

func TestEachEventCountsOnceHoweverFilesAreNamedJoinedOrOverlapped(t *testing.T) {
	const want = "\n40008 events, 0 lost\n"
	for version, dir := range map[int]string{1: version1Restart, 2: recordRestart(t)} {
		summary := fermata(t, "summary", dir)
		assert.Contains(t, summary, want)
		assert.NotContains(t, summary, "evicted", "the stream has what the dump lacks")
		paths := must(filepath.Glob(filepath.Join(dir, "*")))
		paths = append(paths, paths...)
		for seed := range uint64(6) {
			rand.New(rand.NewPCG(seed, 0)).Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
			assert.Contains(t, fermata(t, append([]string{"summary"}, paths...)...), want, paths)
			var joined []byte
			for _, path := range paths {
				joined = append(joined, contents(t, path)...)
			}
			file := filepath.Join(t.TempDir(), "joined")
			require.NoError(t, os.WriteFile(file, joined, 0o600))
			assert.Contains(t, fermata(t, "summary", file), want, paths)
			assert.Contains(t, fermataWith(t, joined, "summary", "-", dir).stdout, want, paths)
			assert.Contains(t, fermataWith(t, joined, "summary", "-").stdout, want, "version %d, %v", version, paths)
		}
	}
}

func TestAStopsIDLeadsBackToIt(t *testing.T) {
	for _, dir := range []string{version1Restart, recordRestart(t)} {
		var pauses struct {
			Longest []struct {
				ID        json.Number
				Operation string
			}
		}
		require.NoError(t, json.Unmarshal([]byte(fermata(t, "pauses", "--json", dir)), &pauses))
		require.Len(t, pauses.Longest, 2)
		for _, stop := range pauses.Longest {
			explained := fermata(t, "explain", "--safepoint", stop.ID.String(), dir)
			assert.True(t, strings.HasPrefix(explained, fmt.Sprintf("stop %s, %q", stop.ID, stop.Operation)), explained)
			assert.Equal(t, 1, strings.Count(explained, "Verdict"))
			assert.Contains(t, fermata(t, "print", "-e", "vm.*", dir), fmt.Sprintf("safepoint_id=%s operation=%q", stop.ID, stop.Operation))
		}
	}
}

func TestAFileOfAnotherKindIsNamed(t *testing.T) {
	whole := contents(t, version1)
	pack := func(open func(io.Writer) (io.Writer, io.Closer)) []byte {
		var b bytes.Buffer
		w, closer := open(&b)
		must(w.Write(whole))
		require.NoError(t, closer.Close())
		return b.Bytes()
	}
	var goTrace bytes.Buffer
	require.NoError(t, trace.Start(&goTrace))
	trace.Stop()
	for want, file := range map[string][]byte{
		"seems to be a .tar archive": pack(func(w io.Writer) (io.Writer, io.Closer) {
			archive := tar.NewWriter(w)
			require.NoError(t, archive.WriteHeader(&tar.Header{Name: "a.fermata", Size: int64(len(whole))}))
			return archive, archive
		}),
		"seems to be a .zip archive": pack(func(w io.Writer) (io.Writer, io.Closer) {
			archive := zip.NewWriter(w)
			return must(archive.CreateHeader(&zip.FileHeader{Name: "a.fermata"})), archive
		}),
		"seems to be a .gz archive": pack(func(w io.Writer) (io.Writer, io.Closer) {
			archive := gzip.NewWriter(w)
			return archive, archive
		}),
		"seems to be a file of type text/html": []byte(fermata(t, "report", version1)),
		"seems to be a Go execution trace":     goTrace.Bytes(),
		"seems to be an HTTP response":         slices.Concat([]byte("HTTP/1.1 200 OK\r\n\r\n"), whole),
	} {
		path := filepath.Join(t.TempDir(), "a.fermata")
		require.NoError(t, os.WriteFile(path, file, 0o600))
		for _, args := range [][]string{{"summary", path}, {"summary", filepath.Dir(path)}, {"summary", "-"}, {"report", "-"}} {
			o := fermataWith(t, file, args...)
			assert.Contains(t, o.stderr, want, args)
			assert.Equal(t, outcome{stderr: o.stderr, status: statusFailed}, o, args)
		}
	}
	assert.Contains(t, fermataWith(t, slices.Concat(whole[40:], whole), "summary", "-").stderr, "its start is missing")
}

func TestAnEndlessInputThatIsNoRecordingIsRefused(t *testing.T) {
	var stderr strings.Builder
	assert.Equal(t, statusFailed, run(t.Context(), []string{"explain", "-"}, rand.NewChaCha8([32]byte{}), io.Discard, &stderr))
	assert.Contains(t, stderr.String(), "not a Fermata recording")
}

func TestSummaryAndExplainSayWhatWasOnAtTheTime(t *testing.T) {
	rec := must(recording.Start(recording.WithSettings(testutil.Settings(t, "test.tick"))))
	span := ticked.Begin()
	must(rec.WriteTo(io.Discard)) // so that it lasts
	span.End(t.Context(), struct{ N int }{})
	require.NoError(t, rec.SetSettings(testutil.Settings(t, "worker.*")))
	require.NoError(t, rec.Close(t.Context()))
	var file bytes.Buffer
	must(rec.WriteTo(&file))
	assert.Regexp(t, `changed   at \S+ from "test.tick" to "worker.\*" \(set\)`, fermataWith(t, file.Bytes(), "summary", "-").stdout)
	assert.Contains(t, fermataWith(t, file.Bytes(), "explain", "-").stdout, "worker.pause was off")
}

func TestInterleavedRunsInAPipeKeepTheirStopsWhole(t *testing.T) {
	var early, late bytes.Buffer
	ctx := t.Context()
	for id := range uint64(2) {
		rec := must(recording.Start())
		catalog.Begin.Emit(ctx, clock.Now(), clock.Now(), catalog.BeginFields{SafepointID: id + 1})
		must(rec.WriteTo(&early))
		catalog.Operation.Emit(ctx, clock.Now(), clock.Now(), catalog.OperationFields{SafepointID: id + 1})
		must(rec.WriteTo(&late))
		require.NoError(t, rec.Close(ctx))
	}
	assert.Contains(t, fermataWith(t, slices.Concat(early.Bytes(), late.Bytes()), "pauses", "-").stdout, "2 of 2 stops")
}
