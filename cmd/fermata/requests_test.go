package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	library "github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func requests(t *testing.T, args ...string) (result analysis.Requests) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(fermata(t, append([]string{"requests", "--json"}, args...)...)), &result))
	return result
}

func traceOf(row analysis.RequestsOfName) string { return trace.TraceID(row.Slowest.Trace).String() }

func TestRequestsByName(t *testing.T) {
	s := startService(t, "shop")
	var slowest string
	for n := range time.Duration(100) {
		slowest = s.serve("GET", (n+1)*time.Millisecond, trace.WithAttributes(attribute.String("http.route", "/items/{id}")))
	}
	for _, failing := range []string{"POST \x1b[2J", "INSERT"} {
		ctx, request := s.Start(t.Context(), "POST \x1b[2J")
		_, query := s.Start(ctx, "INSERT")
		map[string]trace.Span{"POST \x1b[2J": request, "INSERT": query}[failing].SetStatus(codes.Error, "no")
		query.End()
		request.End()
	}
	dump := s.dump()

	result := requests(t, dump, dump)
	require.Len(t, result.Names, 2)
	items, post := result.Names[0], result.Names[1]
	assert.Equal(t, []any{"shop", "GET /items/{id}", int64(100), int64(0), slowest}, []any{items.Service, items.Name, items.Count, items.Failed, traceOf(items)})
	assert.InEpsilon(t, 50*time.Millisecond, items.P50, 0.01)
	assert.InEpsilon(t, 99*time.Millisecond, items.P99, 0.01)
	assert.InEpsilon(t, 100*time.Millisecond, items.Max, 0.01)
	assert.Equal(t, []int64{2, 1}, []int64{post.Count, post.Failed})
	assert.Empty(t, result.Notes)

	text := fermata(t, "requests", dump)
	assert.Contains(t, text, slowest)
	assert.NotContains(t, text, "\x1b")
	assert.NotContains(t, text, "SERVICE")
	assert.Contains(t, fermata(t, "requests", "--top", "1", dump), "most frequent 1 of 2 names")
	assert.Equal(t, text, fermataWith(t, contents(t, dump), "requests", "-").stdout)
	assert.Equal(t, int64(10), requests(t, "--min-duration", "90.5ms", dump).Names[0].Count)
	assert.Equal(t, int64(1), requests(t, "--trace", slowest, dump).Names[0].Count)
	assert.Contains(t, fermata(t, "requests", "--from", "1h", dump), "passes the filters")
	assert.Regexp(t, `(?s)^SERVICE .*\nshop +GET /items.*\nbank +POST /transfer`, fermata(t, "requests", dump, version2))
}

func TestAKeptRequestIsTheSlowestButInNoPercentile(t *testing.T) {
	s := startService(t, "shop", library.WithRecording(recording.WithMaxBytes(1<<20)))
	slow, rare := s.serve("GET", 5*time.Second), s.serve("DELETE", 2*time.Second)
	s.awaitKept(slow)
	s.awaitKept(rare)
	early := s.dump()
	for range 50_000 {
		s.serve("GET", time.Millisecond)
	}
	dump := s.dump()

	result := requests(t, dump)
	require.Len(t, result.Names, 2)
	get, deleted := result.Names[0], result.Names[1]
	assert.InEpsilon(t, time.Millisecond, get.Max, 0.01)
	assert.Equal(t, slow, traceOf(get))
	assert.Equal(t, []any{int64(0), int64(1), rare}, []any{deleted.Count, deleted.Uncounted, traceOf(deleted)})
	assert.Contains(t, result.Notes[0], "of which the recording has all spans")
	assert.Regexp(t, `DELETE +0 +0 +- +- +- +- +2s +`+rare, fermata(t, "requests", dump))

	var summary analysis.Summary
	require.NoError(t, json.Unmarshal([]byte(fermata(t, "summary", "--json", dump)), &summary))
	whole := summary.Runs[0].Evicted["span"].Add(1).Format(time.RFC3339Nano)
	assert.Equal(t, strings.Count(fermata(t, "print", "-e", "span", "--from", whole, dump), "\n"), int(get.Count))

	// The earlier dump has all spans of its own time, so with it the two slow requests count.
	both := requests(t, dump, early)
	assert.Equal(t, []int64{get.Count + 1, 1}, []int64{both.Names[0].Count, both.Names[1].Count})
	assert.Contains(t, both.Notes[0], "2 stretches")
}

func TestRequestsSaysWhatTheSettingsLeftOut(t *testing.T) {
	for settings, want := range map[string]string{
		"span:threshold=5ms": "shorter than 5ms", "span:throttle=10/s": "past 10 in 1s", "span:off": `"span" was off`,
	} {
		t.Run(settings, func(t *testing.T) {
			s := startService(t, "shop", library.WithRecording(recording.WithSettings(testutil.Settings(t, "default,"+settings))))
			s.serve("GET", 10*time.Millisecond)
			assert.Contains(t, fermata(t, "requests", s.dump()), want)
			require.NoError(t, s.Recorder().SetSettings(testutil.Settings(t, "default")))
			assert.Contains(t, fermata(t, "requests", s.dump()), want, "also once they have changed")
		})
	}
	assert.Contains(t, fermata(t, "requests", version1), "Call fermata.Start")
}

func TestAFloodOfNamesLeavesTheFrequentOnesTheirRows(t *testing.T) {
	s := startService(t, "shop", library.WithRecording(recording.WithMaxBytes(256<<20)))
	for n := range 100_000 {
		s.serve(fmt.Sprint("GET /items/", n/1000, "/", n%1000), time.Millisecond)
		if n >= 90_000 && n%100 == 0 {
			s.serve("GET /cart", time.Millisecond)
		}
	}
	result, counts, total := requests(t, "--top", "5000", s.dump()), map[string]int64{}, int64(0)
	for _, row := range result.Names {
		counts[row.Name], total = row.Count, total+row.Count
	}
	assert.Len(t, counts, 1001)
	assert.Equal(t, []int64{100, 99_001, 100_100}, []int64{counts["GET /cart"], counts["(others)"], total})
	assert.Equal(t, 1, result.Services)
}

func TestOnlyWhatIsStillInProgressIsListed(t *testing.T) {
	dir := t.TempDir()
	s := startService(t, "shop", library.WithRecording(recording.WithDir(dir)))
	_, short := s.Start(t.Context(), "short")
	ctx, hung := s.Start(t.Context(), "hung")
	_, query := s.Start(ctx, "SELECT")
	first := s.dump()
	short.End()
	require.NoError(t, s.Flush(t.Context()))
	second := s.dump()
	open := func(args ...string) (names []string) {
		var result analysis.Requests
		require.NoError(t, json.Unmarshal([]byte(fermataWith(t, nil, append([]string{"requests", "--json"}, args...)...).stdout), &result))
		for _, item := range result.InProgress.Oldest {
			assert.Positive(t, item.Age)
			names = append(names, item.Name)
		}
		return names
	}
	assert.Equal(t, []string{"short", "hung"}, open(first))
	assert.Equal(t, []string{"hung"}, open(second, first))
	assert.Equal(t, []string{"hung"}, open(first, dir), "the stream has the end of the other")
	assert.NotContains(t, fermata(t, "requests", first), "fermata.Start")

	id := hung.SpanContext().TraceID().String()
	assert.Regexp(t, `^START.*\n\S+  in progress .*  hung\n\S+  in progress .*  └─ SELECT\n$`, fermata(t, "print", "-e", "span,in_progress", "--trace", id, first, second))
	assert.Regexp(t, `(?s)resource  service.name=shop.*request "hung" +`+id+`.*span "SELECT"`, fermata(t, "summary", first, second))

	query.End()
	hung.End()
	last := s.dump()
	assert.NotContains(t, fermata(t, "summary", first, last), "In progress")
	assert.NotContains(t, fermata(t, "print", "--trace", id, first, last), "in progress")
}

func TestPrintShowsATraceAsATree(t *testing.T) {
	s, base := startService(t, "shop"), time.Now().Add(-time.Second).Truncate(time.Second)
	root := s.span(t.Context(), "GET", base, 0, 100, func(ctx context.Context) {
		s.span(ctx, "second\n", base, 50, 90, nil)
		s.span(ctx, "first", base, 10, 40, func(ctx context.Context) { s.span(ctx, "inner", base, 20, 30, nil) })
	})
	s.serve("another", time.Millisecond)
	lines := strings.Split(strings.TrimSpace(fermata(t, "print", "--trace", root.TraceID().String(), s.dump())), "\n")[1:]
	require.Len(t, lines, 4)
	for i, want := range []struct {
		from, to time.Duration
		rest     string
	}{{0, 100, "100ms  GET"}, {10, 40, "30ms  ├─ first"}, {20, 30, "10ms  │  └─ inner"}, {50, 90, `40ms  └─ second\n`}} {
		columns := strings.Fields(lines[i])
		start := must(time.Parse(time.RFC3339Nano, columns[0]))
		end := must(time.Parse(time.RFC3339Nano, columns[0][:len("2027-01-02T")]+columns[1]))
		assert.WithinDuration(t, base.Add(want.from*time.Millisecond), start, 4*time.Millisecond)
		assert.WithinDuration(t, base.Add(want.to*time.Millisecond), end, 4*time.Millisecond)
		assert.True(t, strings.HasSuffix(lines[i], want.rest), lines[i])
	}
}
