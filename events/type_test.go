package events_test

import (
	"context"
	"maps"
	"math"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

type number struct{ From, N int64 }

type texts struct{ A, B string }

var (
	bg       = context.Background()
	numbered = events.Define[number]("test.number")
	worded   = events.Define[texts]("test.texts")

	someSpan = trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1, 2, 15: 3}, SpanID: trace.SpanID{4, 7: 5}, TraceFlags: trace.FlagsSampled,
	})
)

func TestEveryFieldTypeComesBack(t *testing.T) {
	type level int8
	type all struct {
		OK         bool
		Level      level
		HTTPStatus int16
		UserIDs    int32
		P99Time    time.Duration
		Count      int
		Big        uint64
		Byte       uint8
		Port       uint16
		Mask       uint32
		Size       uint
		Ratio      float32
		Score      float64
		_          int
		table      string
		At, Never  time.Time
	}
	log := testutil.Listen(t, "test.all")
	at := time.Date(2500, 1, 2, 3, 4, 5, 6, time.UTC)
	events.Define[all]("test.all").Emit(bg, all{
		OK: true, Level: -1, HTTPStatus: -2, UserIDs: -3, P99Time: time.Hour, Count: -4, Big: math.MaxUint64,
		Byte: 255, Port: 65535, Mask: math.MaxUint32, Size: 7, Ratio: 0.5, Score: math.Inf(-1), table: "users", At: at,
	})
	e := log.Events()[0]
	assert.Equal(t, map[string]any{
		"ok": true, "level": int64(-1), "http_status": int64(-2), "user_ids": int64(-3), "p99_time": time.Hour,
		"count": int64(-4), "big": uint64(math.MaxUint64), "byte": uint64(255), "port": uint64(65535),
		"mask": uint64(math.MaxUint32), "size": uint64(7), "ratio": 0.5, "score": math.Inf(-1),
		"table": "users", "at": at, "never": time.Time{},
	}, maps.Collect(e.Fields()))
	_, byGoName := e.Field("HTTPStatus")
	assert.True(t, byGoName)
	_, found := e.Field("missing")
	assert.False(t, found)
	assert.Zero(t, e.Duration())
}

func TestDefineNamesWhatItRefuses(t *testing.T) {
	for want, define := range map[string]func(){
		"field Tags has type []string": func() { events.Define[struct{ Tags []string }]("bad") },
		"field Err has type error":     func() { events.Define[struct{ Err error }]("bad") },
		"int is not a struct":          func() { events.Define[int]("bad") },
		"both be named user_id":        func() { events.Define[struct{ UserID, UserId int }]("bad") }, //nolint:revive,staticcheck // the mistake
		"a name is made of":            func() { events.Define[number]("two words") },
		"already defined":              func() { events.Define[texts]("Test.Number") },
		"WithThreshold(-1ns)":          func() { events.Define[number]("bad", events.WithThreshold(-1)) },
	} {
		assert.Contains(t, testutil.PanicText(define), want)
	}
	assert.Same(t, numbered, events.Define[number]("test.number"))
}

func TestStringsAreCopiedAndCut(t *testing.T) {
	log := testutil.Listen(t, "test.texts")
	buf := []byte("before")
	worded.Emit(bg, texts{A: unsafe.String(&buf[0], len(buf))})
	copy(buf, "after!")
	for n := 4090; n < 4104; n++ {
		worded.Emit(bg, texts{strings.Repeat("x", n), "x" + strings.Repeat("世", 3000)})
	}
	all := log.Events()
	assert.Equal(t, "before", testutil.Field[string](t, all[0], "a"))
	for i, e := range all[1:] {
		want := strings.Repeat("x", 4090+i)
		if len(want) > 4096 {
			want = want[:4096] + "…"
		}
		assert.Equal(t, want, testutil.Field[string](t, e, "a"))
		b := testutil.Field[string](t, e, "b")
		assert.True(t, utf8.ValidString(b) && strings.HasSuffix(b, "世…") && len(b) <= 4099)
	}
}

func TestManyLongStringsShareOneBlock(t *testing.T) {
	type wide struct{ A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T string }
	log := testutil.Listen(t, "test.wide")
	s := strings.Repeat("w", 4096)
	for range 3 {
		events.Define[wide]("test.wide").Emit(bg, wide{s, s, s, s, s, s, s, s, s, s, s, s, s, s, s, s, s, s, s, "last"})
	}
	require.Len(t, log.Events(), 3)
	assert.Equal(t, "last", testutil.Field[string](t, log.Events()[2], "t"))
	assert.Equal(t, s[:56<<10/20]+"…", testutil.Field[string](t, log.Events()[2], "a"))
	events.Define[wide]("test.wide").Emit(bg, wide{A: s})
	assert.Equal(t, s, testutil.Field[string](t, log.Events()[3], "a"))
}

func TestOnOnlyWhileWanted(t *testing.T) {
	assert.False(t, numbered.Enabled())
	early := numbered.Begin()
	log := testutil.Listen(t, "test.number")
	assert.True(t, numbered.Enabled())
	assert.False(t, worded.Enabled())
	early.End(bg, number{})
	assert.Empty(t, log.Events(), "a span begun while off")

	late := numbered.Begin()
	require.NoError(t, log.Close(bg))
	assert.False(t, numbered.Enabled())
	late.End(bg, number{})
	assert.Equal(t, events.Stats{}, log.Stats())
}

func TestTimesAreTheWallClocks(t *testing.T) {
	log := testutil.Listen(t, "test.number")
	before := time.Now()
	span := numbered.Begin()
	time.Sleep(20 * time.Millisecond)
	span.End(bg, number{})
	after := time.Now()
	e := log.Events()[0]
	const slack = 100 * time.Microsecond
	assert.WithinRange(t, e.Start(), before.Add(-slack), after)
	assert.WithinRange(t, e.Start().Add(e.Duration()), before.Add(20*time.Millisecond-slack), after.Add(slack))
}

// countingContext counts look-ups.
type countingContext struct {
	context.Context
	n int
}

func (c *countingContext) Value(key any) any {
	c.n++
	return c.Context.Value(key)
}

func TestContextIsReadOnlyForAKeptEvent(t *testing.T) {
	log := testutil.Listen(t, "test.number:threshold=1h")
	ctx := &countingContext{Context: trace.ContextWithSpanContext(bg, someSpan)}
	numbered.Begin().End(ctx, number{})
	assert.Zero(t, ctx.n)

	numbered.Emit(ctx, number{})
	unsampled := someSpan.WithTraceFlags(trace.TraceFlags(2))
	numbered.Emit(trace.ContextWithSpanContext(bg, unsampled), number{})
	numbered.Emit(t.Context(), number{})
	all := log.Events()
	require.Len(t, all, 3, "instants have no threshold")
	assert.Equal(t, someSpan, all[0].SpanContext())
	assert.Equal(t, unsampled, all[1].SpanContext())
	assert.False(t, all[2].SpanContext().IsValid())
}

func inlinedEmitter(ctx context.Context) { numbered.Emit(ctx, number{N: 9}) }

func TestStacksHaveInlinedFrames(t *testing.T) {
	with, without := testutil.Listen(t, "test.number:stack"), testutil.Listen(t, "test.number")
	inlinedEmitter(trace.ContextWithSpanContext(bg, someSpan))
	_, file, line, _ := runtime.Caller(0)

	e := with.Events()[0]
	lines := strings.Split(e.Stack(), "\n")
	assert.Regexp(t, `events_test\.inlinedEmitter$`, lines[0])
	assert.Regexp(t, `events_test\.TestStacksHaveInlinedFrames$`, lines[2])
	assert.Equal(t, "\t"+file+":"+strconv.Itoa(line-1), lines[3])
	assert.Equal(t, "testing.tRunner", lines[4])
	assert.Len(t, lines, 7, "the go statement's wrapper is left out")
	assert.Equal(t, someSpan, e.SpanContext())
	assert.Equal(t, int64(9), testutil.Field[int64](t, e, "n"))
	assert.Empty(t, without.Events()[0].Stack())
}

func TestEmittingDoesNotAllocate(t *testing.T) {
	ctx := trace.ContextWithSpanContext(bg, someSpan)
	emit := func() {
		numbered.Begin().End(bg, number{1, 2})
		worded.Begin().End(ctx, texts{"select", "users"})
		worded.Emit(ctx, texts{})
	}
	assert.Zero(t, testing.AllocsPerRun(1000, emit), "off")
	sub := events.Subscribe(testutil.Settings(t, "test.number, test.texts:stack"), func(events.Event) {})
	assert.Zero(t, testing.AllocsPerRun(10000, emit), "on")
	require.NoError(t, sub.Close(bg))
	assert.Equal(t, events.Stats{Delivered: 30003}, sub.Stats())
}
