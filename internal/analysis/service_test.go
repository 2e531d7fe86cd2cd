package analysis_test

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
)

// delay is how long a planted cause lasts.
const delay = 150 * time.Millisecond

// A service is this process, set up by fermata.Start.
type service struct {
	*testing.T
	sync.WaitGroup // its goroutines
	fermata        *fermata.Fermata
	tracer         trace.Tracer
	over           chan struct{} // closed after the dump
}

func serve(t *testing.T, options ...fermata.Option) *service {
	f, err := fermata.Start(bg, options...)
	require.NoError(t, err)
	s := &service{T: t, fermata: f, tracer: f.TracerProvider().Tracer("test"), over: make(chan struct{})}
	t.Cleanup(func() {
		close(s.over)
		s.Wait()
		assert.NoError(t, f.Shutdown(bg))
	})
	return s
}

// span runs fn in a span, and returns its trace.
func (s *service) span(ctx context.Context, name string, kind trace.SpanKind, fn func(context.Context)) analysis.TraceID {
	ctx, span := s.tracer.Start(ctx, name, trace.WithSpanKind(kind))
	defer span.End()
	fn(ctx)
	return analysis.TraceID(span.SpanContext().TraceID())
}

func (s *service) request(fn func(context.Context)) analysis.TraceID {
	return s.span(bg, "GET /", trace.SpanKindServer, fn)
}

// start runs fn in a goroutine, and returns once that has called ready.
func (s *service) start(fn func(ready func())) {
	started := make(chan struct{})
	s.Go(func() { fn(func() { close(started) }) })
	<-started
}

func (s *service) file() []byte {
	var file bytes.Buffer
	_, err := s.fermata.Recorder().WriteTo(&file)
	require.NoError(s, err)
	return file.Bytes()
}

func (s *service) dump() *source.Source { return source.Bytes("memory", s.file()) }

// explain also checks what holds of every answer: its parts are positive and add up, and it comes out the same again.
func explain(t *testing.T, src *source.Source, q analysis.Question) []analysis.Explanation {
	t.Helper()
	explanations, err := analysis.Explain(bg, src, &q)
	require.NoError(t, err)
	for _, e := range explanations {
		var sum time.Duration
		for _, p := range e.Parts {
			assert.Positive(t, p.Time)
			sum += p.Time
		}
		assert.Equal(t, e.Length, sum)
	}
	again, err := analysis.Explain(bg, src, &q)
	require.NoError(t, err)
	assert.Equal(t, marshal(t, explanations), marshal(t, again))
	return explanations
}

func marshal(t *testing.T, explanations []analysis.Explanation) string {
	data, err := json.Marshal(explanations)
	require.NoError(t, err)
	return string(data)
}

// check also fails if the verdict names anything that a scene calls innocent.
func (want finding) check(t *testing.T, e analysis.Explanation) {
	t.Helper()
	words := e.Verdict.Text + " " + e.Verdict.Next
	t.Log(e.Verdict.Cause, words)
	assert.NotRegexp(t, "(?i)innocent", words)
	// On a busy machine, work that needs a processor rightly gets this verdict.
	if e.Verdict.Cause == analysis.BusyMachine && slices.Contains([]analysis.Cause{analysis.Collector, analysis.Crowding, analysis.Computing, analysis.NothingWrong}, want.cause) {
		return
	}
	assert.Equal(t, want.cause, e.Verdict.Cause)
	assert.Regexp(t, want.says, words)
}
