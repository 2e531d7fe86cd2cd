package render

import (
	"fmt"
	"io"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/text"
)

// maxNameWidth keeps one long name from pushing the other columns of every row off the screen.
const maxNameWidth = 100

func shortName(name string) string {
	if runes := []rune(name); len(runes) > maxNameWidth {
		return string(runes[:maxNameWidth-1]) + "…"
	}
	return name
}

func traceText(id analysis.TraceID) string {
	if id == (analysis.TraceID{}) {
		return ""
	}
	return trace.TraceID(id).String()
}

// Requests prints requests by name, and those in progress.
func Requests(w io.Writer, r analysis.Requests) {
	header := "REQUEST|COUNT|FAILED|P50|P99|P99.9|MAX|SLOWEST|ITS TRACE"
	if r.Services > 1 {
		header = "SERVICE|" + header
	}
	var rows [][]string
	for _, n := range r.Names {
		percentiles := spread(n.Spread)
		if n.Count == 0 {
			percentiles = slices.Repeat([]string{"-"}, len(percentiles))
		}
		row := slices.Concat([]string{shortName(n.Name), fmt.Sprint(n.Count), fmt.Sprint(n.Failed)}, percentiles, []string{text.Duration(n.Slowest.Length), traceText(n.Slowest.Trace)})
		if r.Services > 1 {
			row = slices.Insert(row, 0, shortName(n.Service))
		}
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		table(w, header, rows)
		fmt.Fprintln(w)
		line(w, "fermata explain --trace ID says why a request was slow.")
	}
	for _, note := range r.Notes {
		line(w, "%s", note)
	}
	inProgress(w, r.InProgress, "--top lists more")
}

// inProgress prints nothing if nothing was in progress. forMore says how to see what the list leaves out.
func inProgress(w io.Writer, l analysis.OpenList, forMore string) {
	if l.IsZero() {
		return
	}
	fmt.Fprintln(w)
	if len(l.Oldest) < l.Count {
		line(w, "The oldest %d of %d in progress at the last dump (%s):", len(l.Oldest), l.Count, forMore)
	} else {
		line(w, "In progress at the last dump:")
	}
	header := "AGE|START|WHAT|TRACE"
	severalServices := slices.ContainsFunc(l.Oldest, func(item analysis.OpenItem) bool { return item.Service != l.Oldest[0].Service })
	if severalServices {
		header = "SERVICE|" + header
	}
	var rows [][]string
	for _, item := range l.Oldest {
		item.Name = shortName(item.Name)
		row := []string{text.Duration(item.Age), text.Time(item.Start), describeOpen(item), traceText(item.Trace)}
		if severalServices {
			row = slices.Insert(row, 0, shortName(item.Service))
		}
		rows = append(rows, row)
	}
	table(w, header, rows)
	for _, unrecorded := range l.Unrecorded {
		line(w, "The dump had no room for %s.", unrecorded)
	}
}

// describeOpen says what a thing in progress is, in text that is safe to print.
func describeOpen(item analysis.OpenItem) string {
	if item.Kind == catalog.OpenMore {
		return text.Safe(item.Name)
	}
	what := fmt.Sprintf("%s %q", text.Safe(item.Kind), item.Name)
	if item.Worker != "" {
		what += fmt.Sprintf(" of worker %q", item.Worker)
	}
	if item.State != "" {
		what += " (" + text.Safe(item.State) + ")"
	}
	return what
}
