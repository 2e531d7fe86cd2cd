package recording_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/pprof"
	"runtime/trace"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	oteltrace "go.opentelemetry.io/otel/trace"
	exptrace "golang.org/x/exp/trace"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

// logged returns the messages in a Go trace, which must be whole.
func logged(t *testing.T, in io.Reader) (messages []string) {
	reader, err := exptrace.NewReader(in)
	for err == nil {
		var e exptrace.Event
		e, err = reader.ReadEvent()
		if err == nil && e.Kind() == exptrace.EventLog {
			messages = append(messages, e.Log().Message)
		}
	}
	assert.True(t, errors.Is(err, io.EOF), err)
	return messages
}

func loggedIn(t *testing.T, src *source.Source) (messages []string) {
	defer src.Close()
	stretches, err := analysis.FindStretches(bg, src, analysis.Window{}, analysis.TraceID{})
	assert.NoError(t, err)
	for _, stretch := range stretches {
		messages = append(messages, logged(t, stretch.Reader())...)
	}
	return messages
}

func dumpSource(t *testing.T, rec *recording.Recorder) *source.Source {
	var file bytes.Buffer
	_, err := rec.WriteTo(&file)
	assert.NoError(t, err)
	return source.Bytes("the dump", file.Bytes())
}

func dirSource(t *testing.T, dir string) *source.Source {
	src, err := source.Path(dir)
	require.NoError(t, err)
	return src
}

// serveSlowly logs a message in Go's trace, during a request that is then reported as slow.
func serveSlowly(message string) {
	began := clock.Now()
	trace.Log(bg, "", message)
	ctx := oteltrace.ContextWithSpanContext(bg, oteltrace.NewSpanContext(oteltrace.SpanContextConfig{TraceID: oteltrace.TraceID{1}, SpanID: oteltrace.SpanID{1}}))
	catalog.Notable.Emit(ctx, began, clock.Now(), catalog.NotableFields{Name: "GET", Reason: catalog.ReasonSlow})
}

func TestADumpHasGosTrace(t *testing.T) {
	rec := start(t, "default", recording.WithGoTrace(true))
	trace.Log(bg, "", "first")
	assert.Equal(t, []string{"first"}, loggedIn(t, dumpSource(t, rec)))
	trace.Log(bg, "", "second")
	require.NoError(t, rec.Close(bg))
	assert.False(t, trace.IsEnabled())
	assert.Equal(t, []string{"first", "second"}, loggedIn(t, dumpSource(t, rec)))
}

func TestTheStretchAroundASlowRequestOutlastsGosWindow(t *testing.T) {
	recording.SetGoWindow(t, 2*time.Second)
	dir := t.TempDir()
	rec := start(t, "default", recording.WithGoTrace(true), recording.WithDir(dir))
	serveSlowly("slow")
	testutil.Until(t, "the stretch to be kept", rec.GoTraceIsSettled)
	trace.Log(bg, "", "ordinary")
	for ordinary := time.Now(); !rec.GoWindowStart().After(ordinary); {
		require.Less(t, time.Since(ordinary), time.Minute, "Go's window does not move")
		time.Sleep(100 * time.Millisecond)
	}
	trace.Log(bg, "", "latest")

	assert.Equal(t, []string{"slow", "latest"}, loggedIn(t, dumpSource(t, rec)))
	require.NoError(t, rec.Close(bg))
	assert.Equal(t, []string{"slow", "latest"}, loggedIn(t, dumpSource(t, rec)))
	assert.Equal(t, []string{"slow"}, loggedIn(t, dirSource(t, dir)))
}

func TestAWindowThatFillsSoonIsReadMoreOften(t *testing.T) {
	for window, want := range map[time.Duration]time.Duration{10 * time.Second: 2 * time.Second, 3 * time.Second: time.Second, time.Millisecond: time.Second / 2} {
		assert.Equal(t, want, recording.GapAfterWindow(window), window)
	}
}

func TestCloseStreamsTheTraceOfARequestThatHasJustEnded(t *testing.T) {
	dir := t.TempDir()
	rec := start(t, "default", recording.WithGoTrace(true), recording.WithDir(dir))
	serveSlowly("slow")
	require.NoError(t, rec.Close(bg))
	assert.Equal(t, []string{"slow"}, loggedIn(t, dirSource(t, dir)))
}

func TestTheHostsFlightRecorderComesFirst(t *testing.T) {
	log, hosts := testutil.CaptureLog(t), trace.NewFlightRecorder(trace.FlightRecorderConfig{})
	require.NoError(t, hosts.Start())
	defer hosts.Stop()
	rec := start(t, "default", recording.WithGoTrace(true))
	assert.Contains(t, log.String(), "Go allows one flight recorder, and this process has one already")
	serveSlowly("slow")
	require.NoError(t, rec.Close(bg))

	_, err := analysis.FindStretches(bg, dumpSource(t, rec), analysis.Window{}, analysis.TraceID{})
	require.ErrorContains(t, err, "a flight recorder of its own")
	var file bytes.Buffer
	_, err = hosts.WriteTo(&file)
	require.NoError(t, err)
	assert.Equal(t, []string{"slow"}, logged(t, &file))
}

func TestTheHostCanStillTrace(t *testing.T) {
	var before, across bytes.Buffer
	require.NoError(t, trace.Start(&before))
	rec := start(t, "default", recording.WithGoTrace(true))
	trace.Log(bg, "", "first")
	trace.Stop()
	assert.Equal(t, []string{"first"}, logged(t, &before))

	response := httptest.NewRecorder()
	pprof.Trace(response, httptest.NewRequestWithContext(bg, http.MethodGet, "/debug/pprof/trace?seconds=0.01", nil))
	assert.Equal(t, http.StatusOK, response.Code)
	assert.Empty(t, logged(t, response.Body))

	require.NoError(t, trace.Start(&across))
	trace.Log(bg, "", "second")
	require.NoError(t, rec.Close(bg))
	trace.Log(bg, "", "third")
	trace.Stop()
	assert.Equal(t, []string{"second", "third"}, logged(t, &across))
	assert.Equal(t, []string{"first", "second"}, loggedIn(t, dumpSource(t, rec)))
}

func TestDumpsAndCloseAtOnceAllHaveGosTrace(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		for range 3 {
			rec := start(t, "default", recording.WithGoTrace(true), recording.WithDir(t.TempDir()))
			trace.Log(bg, "", "before")
			var wg sync.WaitGroup
			for n := range 4 {
				wg.Go(func() {
					for round := range 3 {
						serveSlowly("slow")
						assert.Contains(t, loggedIn(t, dumpSource(t, rec)), "before")
						assert.NoError(t, rec.Flush(bg))
						if n < 2 && round == 1 {
							assert.NoError(t, rec.Close(bg))
						}
					}
				})
			}
			wg.Wait()
		}
	})
}
