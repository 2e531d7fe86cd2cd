package recording_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

func TestMain(m *testing.M) {
	if role := os.Getenv("RECORDING_TEST_CHILD"); role != "" {
		child(role, os.Args[1])
		return
	}
	testutil.Main(m)
}

type number struct{ From, N, Check int64 }

type mixed struct {
	OK    bool
	Big   uint64
	Score float64
	Text  string
	Wait  time.Duration
	At    time.Time
	More  string
}

var (
	bg       = context.Background()
	numbered = events.Define[number]("test.number")
	varied   = events.Define[mixed]("test.mixed")
)

func nothing(context.Context) error { return nil }

func start(t *testing.T, settings string, options ...recording.Option) *recording.Recorder {
	rec, err := recording.Start(append(options, recording.WithSettings(testutil.Settings(t, settings)))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rec.Close(bg)) })
	return rec
}

func readAll(r io.Reader) (all []events.Event, err error) {
	for e, err := range recording.Read(r) {
		if err != nil {
			return all, err
		}
		all = append(all, e)
	}
	return all, nil
}

func dump(t *testing.T, rec *recording.Recorder) ([]events.Event, recording.Info) {
	var file bytes.Buffer
	n, err := rec.WriteTo(&file)
	require.NoError(t, err)
	assert.Equal(t, int64(file.Len()), n)
	info, err := recording.ReadInfo(bytes.NewReader(file.Bytes()))
	require.NoError(t, err)
	all, err := readAll(&file)
	require.NoError(t, err)
	return all, info
}

func TestADumpHoldsWhatASubscriberSaw(t *testing.T) {
	rec, live := start(t, "test.*:stack"), testutil.Listen(t, "test.*:stack")
	state, _ := trace.ParseTraceState("ot=th:c,vendor=x")
	unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1, 15: 2}, SpanID: trace.SpanID{3}, TraceState: state, Remote: true})
	require.NoError(t, safepoint.New().Run(trace.ContextWithSpanContext(bg, unsampled), "handler", func(w *safepoint.Worker) error {
		for i, text := range []string{"", "a", "a", "\xff\x00", strings.Repeat("世", 2000), ""} {
			varied.Begin().End(w.Context(), mixed{i%2 == 0, math.MaxUint64 >> i, -1.5 * float64(i), text, -time.Duration(i), time.Unix(int64(i)<<33, 9), "more"})
			numbered.Emit(bg, number{N: math.MinInt64 + int64(i)})
		}
		return nil
	}))
	got, info := dump(t, rec)
	require.Len(t, got, 12)
	for i, want := range live.Events() {
		assert.Equal(t, maps.Collect(want.Fields()), maps.Collect(got[i].Fields()))
		assert.Equal(t, []any{want.Name(), want.Worker(), want.Stack(), want.SpanContext()}, []any{got[i].Name(), got[i].Worker(), got[i].Stack(), got[i].SpanContext()})
		assert.WithinDuration(t, want.Start(), got[i].Start(), time.Millisecond)
		assert.WithinRange(t, got[i].Start(), info.From, info.To)
	}
	assert.Equal(t, "handler", got[0].Worker())
	assert.Equal(t, unsampled, got[0].SpanContext())
	assert.Contains(t, got[0].Stack(), "TestADumpHoldsWhatASubscriberSaw")
	assert.Equal(t, os.Getpid(), info.PID)
	assert.Equal(t, "test.*:stack", info.Settings)
	assert.Empty(t, info.Evicted)
}

func TestAFloodEvictsOnlyItsOwnAndDumpsStayWhole(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		rec := start(t, "test.*, safepoint.begin", recording.WithMaxBytes(1<<20))
		require.NoError(t, safepoint.New().StopTheWorld(bg, "early", nothing))
		const emitters, each = 4, 100_000
		var emitted [emitters]atomic.Int64
		var wg sync.WaitGroup
		for from := range int64(emitters) {
			wg.Go(func() {
				for n := int64(1); n <= each; n++ {
					numbered.Emit(bg, number{from, n, from ^ n})
					emitted[from].Store(n)
				}
			})
		}
		check := func() {
			all, info := dump(t, rec)
			require.Equal(t, "safepoint.begin", all[0].Name())
			assert.Less(t, len(all), (1<<20+runtime.NumCPU()<<20)/48)
			var last [emitters]int64
			for _, e := range all[1:] {
				from, n := testutil.Field[int64](t, e, "from"), testutil.Field[int64](t, e, "n")
				if testutil.Field[int64](t, e, "check") != from^n {
					t.Fatal("a record is torn")
				}
				if e.Start().After(info.Evicted["user"]) {
					if last[from] != 0 && n != last[from]+1 {
						t.Fatalf("emitter %d: %d follows %d in the window that is said to be whole", from, n, last[from])
					}
					last[from] = n
				}
			}
		}
		for range 2 {
			wg.Go(func() {
				for range 3 {
					check()
				}
			})
		}
		wg.Wait()
		check()
		numbered.Emit(bg, number{N: -1, Check: -1})
		all, info := dump(t, rec)
		assert.Equal(t, int64(-1), testutil.Field[int64](t, all[len(all)-1], "n"))
		assert.Equal(t, []string{"user"}, mapKeys(info.Evicted))
		assert.Greater(t, len(all), 10_000)
		assert.Equal(t, recording.Stats{Recorded: emitters*each + 2}, rec.Stats())
	})
}

func mapKeys(m map[string]time.Time) (keys []string) {
	for key := range m {
		keys = append(keys, key)
	}
	return keys
}

func TestOldEventsExpireAndSettingsChange(t *testing.T) {
	rec := start(t, "test.number", recording.WithMaxAge(500*time.Millisecond))
	numbered.Emit(bg, number{})
	time.Sleep(600 * time.Millisecond)
	require.NoError(t, rec.SetSettings(testutil.Settings(t, "test.mixed")))
	numbered.Emit(bg, number{})
	varied.Emit(bg, mixed{})
	require.NoError(t, rec.Close(bg))
	time.Sleep(600 * time.Millisecond) // a closed recorder's events do not age

	all, info := dump(t, rec)
	require.Len(t, all, 2)
	assert.Equal(t, []string{"recorder.settings", "test.mixed"}, []string{all[0].Name(), all[1].Name()})
	assert.Equal(t, 500*time.Millisecond, info.To.Sub(info.From))
	assert.False(t, varied.Enabled())
}

func TestADumpEndsWithASampleOfGosRuntime(t *testing.T) {
	rec := start(t, "default, go.runtime:period=1h")
	dump(t, rec)
	runtime.GC()
	all, _ := dump(t, rec)
	var last events.Event
	for _, e := range all {
		if e.Name() == "go.runtime" {
			last = e
		}
	}
	assert.Positive(t, testutil.Field[uint64](t, last, "gc_cycles"))
	assert.Positive(t, testutil.Field[time.Duration](t, last, "gc_pause"))
	assert.Positive(t, testutil.Field[uint64](t, last, "goroutines"))
	assert.Positive(t, testutil.Field[uint64](t, last, "heap_live"))
}

func files(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*.fermata"))
	require.NoError(t, err)
	return paths
}

func readFiles(t *testing.T, paths ...string) ([]events.Event, error) {
	var joined []byte
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		joined = append(joined, data...)
	}
	return readAll(bytes.NewReader(joined))
}

func TestATriggerDumpsAtALimitedRate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dumps")
	rec := start(t, "default", recording.WithTrigger(testutil.Settings(t, "safepoint.stall, worker.pause:threshold=1h"), dir, time.Hour))
	s := safepoint.New(safepoint.WithTimeout(time.Millisecond), safepoint.OnStall(func(*safepoint.StallError) {}))
	require.NoError(t, s.StopTheWorld(testutil.Within(t, time.Hour), "fine", nothing))
	stall := func() {
		require.Error(t, s.Run(bg, "stuck", func(*safepoint.Worker) error { return s.StopTheWorld(bg, "stalls", nothing) }))
	}
	stall()
	testutil.Until(t, "there is a dump", func() bool { return rec.Stats().Dumps == 1 })
	stall()
	require.NoError(t, rec.Close(bg))
	require.Len(t, files(t, dir), 1)
	all, err := readFiles(t, files(t, dir)...)
	require.NoError(t, err)
	var stalls []string
	for _, e := range all {
		if e.Name() == "safepoint.stall" {
			stalls = append(stalls, testutil.Field[string](t, e, "operation"))
		}
	}
	assert.Equal(t, []string{"stalls"}, stalls)
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, errors.New("no room") }

func TestErrorsNameTheirCause(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for want, option := range map[string]recording.Option{
		"WithMaxBytes(1)": recording.WithMaxBytes(1), "WithMaxAge(0s)": recording.WithMaxAge(0),
		`WithDir("")`: recording.WithDir(""), "WithDirLimit(1)": recording.WithDirLimit(1),
		"WithTrigger(": recording.WithTrigger(events.Settings{}, "d", 0), file: recording.WithDir(file),
	} {
		_, err := recording.Start(option)
		assert.ErrorContains(t, err, want)
	}
	_, err := start(t, "default").WriteTo(failingWriter{})
	assert.EqualError(t, err, "no room")
}

func TestRecordingDoesNotAllocate(t *testing.T) {
	start(t, "test.*:stack", recording.WithMaxBytes(1<<20))
	state, _ := trace.ParseTraceState("ot=th:c,vendor=x")
	ctx := trace.ContextWithSpanContext(bg, trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: state}))
	assert.Zero(t, testing.AllocsPerRun(100_000, func() { varied.Begin().End(ctx, mixed{Text: "select", More: "users"}) }))
}
