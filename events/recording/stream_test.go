//go:build unix

package recording_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

// noise does not compress.
func noise() (s string) {
	for range 40 {
		s += rand.Text()
	}
	return s
}

func TestClosingAfterASignalFinishesTheFiles(t *testing.T) {
	dir := t.TempDir()
	rec := start(t, "test.*", recording.WithDir(dir))
	varied.Emit(bg, mixed{})
	require.NoError(t, rec.Close(testutil.Cancelled()))
	assert.Equal(t, recording.Stats{Recorded: 1, Streamed: 1}, rec.Stats())
	assert.ErrorContains(t, rec.SetSettings(testutil.Settings(t, "default")), "closed")
	assert.Equal(t, "test.*", rec.Settings().String(), "a later dump must say what was in force")
}

func TestFilesRotateWithinTheirBound(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	const limit, total = 1 << 20, 6000
	rec := start(t, "test.*", recording.WithDir(dir), recording.WithDirLimit(limit))
	stranger := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(stranger, make([]byte, 2*limit), 0o600))
	for n := range uint64(total) {
		varied.Emit(bg, mixed{Big: n, Text: noise()})
	}
	require.NoError(t, rec.Close(bg))
	assert.Equal(t, recording.Stats{Recorded: total, Streamed: total}, rec.Stats())

	var size int64
	for _, path := range append(files(t, dir), dir) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "private")
		if !info.IsDir() {
			size += info.Size()
		}
	}
	assert.True(t, limit/2 < size && size <= limit, "%d bytes", size)
	assert.FileExists(t, stranger)
	all, err := readFiles(t, files(t, dir)...)
	require.NoError(t, err)
	for i, e := range all {
		require.Equal(t, uint64(total-len(all)+i), testutil.Field[uint64](t, e, "big"))
	}
}

func child(role, dir string) {
	if c, ok := crashes[role]; ok {
		runCrash(c, dir)
		return
	}
	rec, err := recording.Start(recording.WithDir(dir))
	if err != nil {
		panic(err)
	}
	if role == "killed" {
		for n := range int64(1000) {
			numbered.Emit(bg, number{N: n})
		}
		for rec.Stats().Streamed < 1000 { // with no Flush or Close to help
			time.Sleep(time.Millisecond)
		}
		fmt.Println("streamed")
		time.Sleep(time.Minute)
		return
	}
	// A limit on the size of files fails writes as a full disk does.
	var unlimited syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_FSIZE, &unlimited)
	_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 10_000, Max: unlimited.Max})
	for range 100 {
		varied.Emit(bg, mixed{Text: noise()})
	}
	for rec.Stats().Unstreamed < 100 {
		time.Sleep(time.Millisecond)
	}
	_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &unlimited)
	before := rec.Stats().Streamed
	for numbered.Emit(bg, number{}); rec.Stats().Streamed == before; {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("close:", rec.Close(bg))
	if dump, err := os.Create(filepath.Join(dir, "dump-1.fermata")); err == nil {
		_, _ = rec.WriteTo(dump)
	}
}

func childCommand(t *testing.T, role, dir string) *exec.Cmd {
	cmd := exec.CommandContext(testutil.Within(t, time.Minute), os.Args[0], dir)
	cmd.Env = append(os.Environ(), "RECORDING_TEST_CHILD="+role)
	return cmd
}

func TestAKilledProcessLeavesItsEvents(t *testing.T) {
	dir := t.TempDir()
	cmd := childCommand(t, "killed", dir)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.True(t, bufio.NewScanner(out).Scan())
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())

	all, err := readFiles(t, files(t, dir)...)
	require.ErrorIs(t, err, recording.ErrIncomplete)
	assert.ErrorContains(t, err, "killed")
	assert.GreaterOrEqual(t, len(all), 1000)
}

func TestAFullDiskIsReportedCountedAndSurvived(t *testing.T) {
	dir := t.TempDir()
	out, err := childCommand(t, "full", dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, 1, strings.Count(string(out), "cannot write to disk"))
	assert.Regexp(t, `close: recording: .*file too large`, string(out))

	all, err := readFiles(t, files(t, dir)[1:]...) // the dump is first
	require.NoError(t, err)
	counts := map[string]int{}
	for _, e := range all {
		counts[e.Name()]++
		if e.Name() == "events.lost" {
			assert.GreaterOrEqual(t, testutil.Field[uint64](t, e, "count"), uint64(100))
			assert.Equal(t, "disk error", testutil.Field[string](t, e, "reason"))
		}
	}
	assert.Subset(t, counts, map[string]int{"test.number": 1, "events.lost": 1})

	src, err := source.Path(dir)
	require.NoError(t, err)
	defer src.Close()
	summary, err := analysis.Summarize(bg, src)
	require.NoError(t, err)
	for _, kind := range summary.Types {
		counts[kind.Name] = int(kind.Count)
	}
	assert.Subset(t, counts, map[string]int{"test.number": 1, "test.mixed": 100}, "the dump fills the gap, to its edges")
	assert.Zero(t, summary.Lost)
}

func TestTheStreamHasJustWhatTheRingWasGiven(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		dir := t.TempDir()
		rec := start(t, "test.number:throttle=50/ms", recording.WithDir(dir))
		var wg sync.WaitGroup
		for g := range int64(4) {
			wg.Go(func() {
				for n := range int64(50_000) {
					numbered.Emit(bg, number{N: 4*n + g})
				}
			})
		}
		wg.Wait()
		require.NoError(t, rec.Close(bg))
		numbers := func(all []events.Event) (ns []int64) {
			for _, e := range all {
				ns = append(ns, testutil.Field[int64](t, e, "n"))
			}
			return slices.Sorted(slices.Values(ns))
		}
		dumped, _ := dump(t, rec)
		streamed, err := readFiles(t, files(t, dir)...)
		require.NoError(t, err)
		assert.Equal(t, numbers(dumped), numbers(streamed))
		assert.Equal(t, recording.Stats{Recorded: uint64(len(dumped)), Streamed: uint64(len(dumped))}, rec.Stats())
	})
}
