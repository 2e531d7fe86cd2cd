package fermata_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

var full = flag.Bool("full", false, "make ten minutes of requests at 5,000 a second, with the default sizes")

// recordings returns a dump, and the files of a directory one after another, once Fermata is shut down.
func recordings(t *testing.T, f *fermata.Fermata, dir string) map[string][]byte {
	var dumped, streamed bytes.Buffer
	_, err := f.Recorder().WriteTo(&dumped)
	require.NoError(t, errors.Join(err, f.Shutdown(t.Context())))
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		streamed.Write(content)
	}
	return map[string][]byte{"dump": dumped.Bytes(), "directory": streamed.Bytes()}
}

func TestASlowRequestOutlastsTheRingAndTheFiles(t *testing.T) {
	dir, requests, failsEach := t.TempDir(), 40_000, 20
	options := []recording.Option{recording.WithDir(dir), recording.WithMaxBytes(1 << 20), recording.WithDirLimit(1 << 20)}
	if *full {
		requests, failsEach, options = 5000*600, 100, options[:1]
	}
	f := start(t, fermata.WithSlow(time.Minute), fermata.WithRecording(options...), fermata.WithSDK(never), fermata.WithExportBudget(1<<20))
	tracer := otel.Tracer("")
	serve := func(name string, status codes.Code, options ...trace.SpanStartOption) trace.TraceID {
		ctx, request := tracer.Start(t.Context(), name, options...)
		for range 4 {
			_, child := tracer.Start(ctx, "child")
			child.End()
		}
		request.SetStatus(status, "")
		request.End()
		return request.SpanContext().TraceID()
	}
	first := serve("get", codes.Unset)
	slow := serve("get", codes.Unset, trace.WithTimestamp(time.Now().Add(-2*time.Minute)))
	require.NoError(t, f.Flush(t.Context()))
	for i := range requests {
		if i%failsEach == 0 {
			serve(fmt.Sprint("GET /", i/failsEach%10_000), codes.Error)
		} else {
			serve("get", codes.Unset)
		}
		if i%500 == 0 { // as 100 ms would
			require.NoError(t, f.Flush(t.Context()))
		}
	}
	t.Logf("%+v", f.Stats())
	for name, content := range recordings(t, f, dir) {
		counts := map[string]int{}
		for e, err := range recording.Read(bytes.NewReader(content)) {
			if err != nil {
				require.NoError(t, err)
			}
			if e.SpanContext().TraceID() == first {
				t.Errorf("the %s has not turned over", name)
			}
			if e.SpanContext().TraceID() == slow {
				counts[e.Name()]++
				assert.NotEqual(t, false, field(e, "whole"), name)
			}
		}
		assert.Equal(t, map[string]int{"span": 5, "request.notable": 1, "request.kept": 1}, counts, name)
	}
}

func TestEachRequestOfATraceSaysWhetherItIsWhole(t *testing.T) {
	f := start(t, fermata.WithSlow(time.Hour), fermata.WithRecording(recording.WithMaxBytes(1<<20)), fermata.WithSDK(never))
	tracer := otel.Tracer("")
	caller := trace.ContextWithRemoteSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
	ctx, long := tracer.Start(caller, "long")
	_, lost := tracer.Start(ctx, "lost")
	lost.End()
	for range 30_000 {
		makeSpan(tracer, "other")
	}
	_, short := tracer.Start(caller, "short")
	for _, request := range []trace.Span{short, long} {
		request.SetStatus(codes.Error, "")
		request.End()
		require.NoError(t, f.Flush(t.Context()))
	}
	whole := map[trace.SpanID]any{}
	for _, e := range dump(t, f, "request.kept") {
		whole[e.SpanContext().SpanID()] = field(e, "whole")
	}
	assert.Equal(t, map[trace.SpanID]any{short.SpanContext().SpanID(): true, long.SpanContext().SpanID(): false}, whole)
}

func TestAnOverdueRequestIsKeptOnlyIfItEndsNotable(t *testing.T) {
	f := start(t, fermata.WithSDK(never))
	tracer, route := otel.Tracer(""), attribute.String("http.route", "/poll")
	for range 8 {
		_, poll := tracer.Start(t.Context(), "server", trace.WithAttributes(route), trace.WithTimestamp(time.Now().Add(-time.Minute)))
		poll.End()
	}
	kept := func(n uint64) func() bool { return func() bool { return f.Stats().Recording.Kept == 8+n } }
	_, poll := tracer.Start(t.Context(), "server")
	_, hung := tracer.Start(t.Context(), "server")
	testutil.Until(t, "both are overdue", kept(2))
	hung.End()
	poll.SetAttributes(route)
	poll.End()
	testutil.Until(t, "the long poll is let go", kept(1))
}

func TestADumpShowsSpansAndWaitsInProgress(t *testing.T) {
	f := start(t, fermata.WithSDK(never))
	ctx, request := otel.Tracer("").Start(t.Context(), "request")
	ctx, child := otel.Tracer("").Start(ctx, "child")
	var open []string
	err := safepoint.New().Run(ctx, "get", func(w *safepoint.Worker) error {
		w.Blocking("read", func() {
			for _, e := range dump(t, f, "in_progress") {
				assert.Equal(t, request.SpanContext().TraceID(), e.SpanContext().TraceID())
				open = append(open, fmt.Sprint(field(e, "kind"), " ", field(e, "name")))
			}
		})
		return nil
	})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"request request", "span child", "wait read"}, open)
	child.End()
	request.End()
	assert.Empty(t, dump(t, f, "in_progress"))
}

func TestNoSecretReachesARecording(t *testing.T) {
	dir, secret := t.TempDir(), attribute.String("url.full", "hunter2")
	f := start(t, fermata.WithRecording(recording.WithDir(dir)), fermata.WithSDK(
		sdktrace.WithSampler(sdktrace.TraceIDRatioBased(0.5)), sdktrace.WithResource(resource.NewSchemaless(secret, attribute.String("service.name", "shop"))),
	))
	for i := range 40 {
		_, span := otel.Tracer("", trace.WithInstrumentationAttributes(secret)).Start(context.Background(), "GET /login?password=hunter2", trace.WithAttributes(secret))
		span.SetAttributes(secret, attribute.String("http.route", "/login"))
		span.AddEvent("hunter2", trace.WithAttributes(secret))
		span.AddLink(trace.Link{Attributes: []attribute.KeyValue{secret}})
		span.RecordError(errors.New("hunter2"))
		span.SetStatus(codes.Error, "hunter2")
		if i > 0 {
			span.End()
		}
	}
	var traced bool
	for name, content := range recordings(t, f, dir) {
		info, err := recording.ReadInfo(bytes.NewReader(content))
		require.NoError(t, err)
		text := fmt.Sprintln(info)
		for e, err := range recording.Read(bytes.NewReader(content)) {
			require.NoError(t, err)
			for key, value := range e.Fields() {
				text += fmt.Sprintln(key, value)
			}
		}
		reader := format.Reader{OnGoTrace: func(piece format.TracePiece) {
			data, err := piece.Bytes()
			require.NoError(t, err)
			text += string(data)
		}}
		require.NoError(t, reader.Read(bytes.NewReader(content), func(event.Record) bool { return true }))
		traced = traced || strings.Contains(text, "GET /login"+event.CutMark+" ") && strings.Contains(text, "testing.tRunner")
		assert.Contains(t, text, "http.route=/login", name)
		assert.Contains(t, text, "service.name:shop", name)
		assert.False(t, strings.Contains(text, "hunter2"), name)
	}
	assert.True(t, traced, "a dump has Go's trace, in which the SDK names a task for each span")
}
