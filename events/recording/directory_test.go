//go:build unix

package recording_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestTheStreamSurvivesWhatIsDoneToItsDirectory(t *testing.T) {
	for name, disturb := range map[string]func(dir, file string) error{
		"removed":         func(dir, _ string) error { return os.RemoveAll(dir) },
		"moved":           func(dir, _ string) error { return os.Rename(dir, dir+".old") },
		"file removed":    func(_, file string) error { return os.Remove(file) },
		"file emptied":    func(_, file string) error { return os.Truncate(file, 0) },
		"no longer there": func(string, string) error { return os.Chdir("..") },
	} {
		t.Run(name, func(t *testing.T) {
			base := t.TempDir()
			t.Chdir(base)
			dir := filepath.Join(base, "stream")
			rec := start(t, "test.number", recording.WithDir("stream"))
			require.NoError(t, disturb(dir, files(t, dir)[0]))
			for n := range int64(30) {
				numbered.Emit(bg, number{N: n})
			}
			require.NoError(t, rec.Close(bg))
			assert.Equal(t, recording.Stats{Recorded: 30, Streamed: 30}, rec.Stats())
			all, err := readFiles(t, files(t, dir)...)
			require.NoError(t, err)
			assert.Len(t, all, 30)
		})
	}
}

func TestFlushReportsADirectoryThatCannotBeMade(t *testing.T) {
	testutil.CaptureLog(t)
	dir := filepath.Join(t.TempDir(), "stream")
	rec, err := recording.Start(recording.WithDir(dir), recording.WithSettings(testutil.Settings(t, "test.number")))
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	numbered.Emit(bg, number{})
	assert.ErrorContains(t, rec.Flush(bg), "not a directory")
	assert.ErrorContains(t, rec.Close(bg), "not a directory")
	assert.Equal(t, uint64(1), rec.Stats().Unstreamed)
}

func TestRecordersShareADirectoryAndItsLimit(t *testing.T) {
	const limit = 1 << 20
	dir := t.TempDir()
	quiet := start(t, "test.number", recording.WithDir(dir), recording.WithDirLimit(limit))
	numbered.Emit(bg, number{N: 1})
	require.NoError(t, quiet.Flush(bg))
	var noisy []*recording.Recorder
	for range 12 { // more than the limit has whole files for
		noisy = append(noisy, start(t, "test.mixed", recording.WithDir(dir), recording.WithDirLimit(limit)))
	}
	for range 30 {
		for range 20 {
			varied.Emit(bg, mixed{Text: noise()})
		}
		for _, rec := range noisy {
			require.NoError(t, rec.Flush(bg))
		}
		var size int64
		for _, path := range files(t, dir) {
			if info, err := os.Stat(path); err == nil {
				size += info.Size()
			}
		}
		require.LessOrEqual(t, size, int64(limit+limit/8))
	}
	for _, rec := range noisy {
		require.NoError(t, rec.Close(bg))
	}
	numbered.Emit(bg, number{N: 2})
	require.NoError(t, quiet.Close(bg))
	all, err := readFiles(t, files(t, dir)...)
	require.NoError(t, err)
	assert.Len(t, named(all, "test.number"), 2)
}

func TestFlushCoversWhatItsCallerEmitted(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		dir := t.TempDir()
		rec := start(t, "test.number", recording.WithDir(dir))
		var wg sync.WaitGroup
		for from := range int64(4) {
			wg.Go(func() {
				for n := range 8 {
					numbered.Emit(bg, number{From: from})
					if from == 0 && n == 7 {
						go rec.Close(bg) //nolint:errcheck // the test's clean-up closes it again
					}
					before := rec.Stats().Recorded
					assert.NoError(t, rec.Flush(bg))
					stats := rec.Stats()
					// The other goroutines may each be between the ring and the stream.
					assert.GreaterOrEqual(t, stats.Streamed+stats.Unstreamed+3, before)
				}
			})
		}
		wg.Wait()
	})
}

func TestEachFlushDumpsTheLatestEventsForATrigger(t *testing.T) {
	synctest.Test(t, flushWithATrigger) // where no time passes, so only Close settles the dump
}

func flushWithATrigger(t *testing.T) {
	dir := t.TempDir()
	rec := start(t, "test.*", recording.WithMaxBytes(64<<20), recording.WithTrigger(testutil.Settings(t, "test.number"), dir, time.Nanosecond))
	text := strings.Repeat("x", 4000)
	for range 10_000 {
		varied.Emit(bg, mixed{Text: text})
	}
	for n := range 3 {
		numbered.Emit(bg, number{})
		require.NoError(t, rec.Flush(bg))
		all, err := readFiles(t, files(t, dir)...)
		require.NoError(t, err)
		assert.Less(t, len(all), 5000)
		assert.Len(t, named(all, "test.number"), n+1)
	}
	require.NoError(t, rec.Close(bg))
	all, err := readFiles(t, files(t, dir)...)
	require.NoError(t, err)
	assert.Len(t, all, 10_003)
}
