package fermata_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/safepoint"
)

func start(t *testing.T, options ...fermata.Option) *fermata.Fermata {
	t.Helper()
	f, err := fermata.Start(t.Context(), options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Shutdown(t.Context())) })
	return f
}

// startDropping starts Fermata with an SDK whose sampler keeps nothing.
func startDropping(t *testing.T, options ...fermata.Option) (*fermata.Fermata, *tracetest.SpanRecorder) {
	t.Helper()
	exported := tracetest.NewSpanRecorder()
	sdk := fermata.WithSDK(sdktrace.WithSpanProcessor(exported), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())))
	return start(t, append(options, sdk)...), exported
}

// dump returns the events of one name in a dump.
func dump(t *testing.T, f *fermata.Fermata, name string) (found []events.Event) {
	t.Helper()
	var file bytes.Buffer
	_, err := f.Recorder().WriteTo(&file)
	require.NoError(t, err)
	for e, err := range recording.Read(&file) {
		require.NoError(t, err)
		if e.Name() == name {
			found = append(found, e)
		}
	}
	return found
}

func field(e events.Event, name string) any {
	value, _ := e.Field(name)
	return value
}

func names(spans []sdktrace.ReadOnlySpan) (names []string) {
	for _, s := range spans {
		names = append(names, s.Name())
	}
	return names
}

func TestWithNoProviderSpansAreRecorded(t *testing.T) {
	f := start(t)
	ctx, request := otel.Tracer("test").Start(t.Context(), "GET")
	_, query := otel.Tracer("test").Start(ctx, "SELECT")
	query.SetAttributes(attribute.String("db.operation.name", "SELECT"), attribute.String("db.query.text", "secret"))
	query.End()
	request.End()

	spans := dump(t, f, "span")
	require.Len(t, spans, 2)
	assert.Equal(t, "db.operation.name=SELECT", field(spans[0], "attributes"))
	assert.Equal(t, spans[1].SpanContext().SpanID().String(), field(spans[0], "parent"))
	assert.Equal(t, true, field(spans[1], "request"))
}

func TestOnlyTheNotableAreExportedAfterAll(t *testing.T) {
	f, exported := startDropping(t, fermata.WithSlow(time.Hour))
	for _, name := range []string{"fine", "failed"} {
		ctx, request := otel.Tracer("test").Start(t.Context(), name)
		_, child := otel.Tracer("test").Start(ctx, "in "+name)
		if name == "failed" {
			child.SetStatus(codes.Error, "no")
		}
		child.End()
		request.End()
	}
	require.NoError(t, f.Flush(t.Context()))
	assert.Equal(t, []string{"in failed", "failed"}, names(exported.Ended()))
	assert.Len(t, dump(t, f, "span"), 4)
}

var lookup = events.Define[struct{ Rows int }]("test.lookup")

func TestAPausedRequestIsExportedWithItsPauseAndItsEvents(t *testing.T) {
	f, exported := startDropping(t, fermata.WithSlow(time.Hour))
	s, done := safepoint.New(), make(chan error)
	serve := func(name string) error {
		ctx, request := otel.Tracer("test").Start(t.Context(), name)
		defer request.End()
		lookup.Emit(ctx, struct{ Rows int }{1})
		return s.Run(ctx, "get", func(*safepoint.Worker) error { return nil })
	}
	require.NoError(t, serve("fine"))
	var open []events.Event
	err := s.StopTheWorld(t.Context(), "checkpoint", func(context.Context) error {
		go func() { done <- serve("paused") }()
		for len(open) < 3 {
			open = dump(t, f, "in_progress")
		}
		return errors.New("so that the stop is kept")
	})
	require.Error(t, err)
	require.NoError(t, <-done)
	require.NoError(t, f.Flush(t.Context()))

	var inProgress []string
	for _, e := range open {
		inProgress = append(inProgress, field(e, "kind").(string)+" "+field(e, "name").(string))
	}
	assert.ElementsMatch(t, []string{"request paused", "wait checkpoint", "operation checkpoint"}, inProgress)

	root := exported.Ended()[slices.Index(names(exported.Ended()), "paused")]
	var children []sdktrace.ReadOnlySpan
	for _, span := range exported.Ended() {
		if span.Parent().SpanID() == root.SpanContext().SpanID() {
			children = append(children, span)
			assert.Contains(t, span.Attributes(), attribute.String("fermata.retained", "paused"))
		}
	}
	assert.ElementsMatch(t, []string{"test.lookup", "worker.pause"}, names(children))
	assert.Len(t, exported.Ended(), 3+5, "the request, and the stop's tree")
}
