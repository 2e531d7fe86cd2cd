// Package render prints events and analyses. Nothing from a recording reaches its output
// as a control code.
//
// Its writers must remember their errors, as a bufio.Writer does.
package render

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/text"
)

// table prints rows in columns, below a header whose cells are separated by "|".
func table(w io.Writer, header string, rows [][]string) {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if header != "" {
		rows = append([][]string{strings.Split(header, "|")}, rows...)
	}
	for _, row := range rows {
		for i := range row {
			row[i] = text.Safe(row[i])
		}
		fmt.Fprintln(tw, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = tw.Flush()
}

func line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, text.Safe(fmt.Sprintf(format, args...)))
}

func spread(s analysis.Spread) []string {
	return []string{text.Duration(s.P50), text.Duration(s.P99), text.Duration(s.P999), text.Duration(s.Max)}
}

func run(w io.Writer, info format.Info) {
	line(w, "%s, pid %d on %s (%s, %d processors)", info.Program, info.PID, info.Host, info.Go, info.Processors)
	line(w, "  covers    %s to %s (%s)", text.Time(info.From), text.Time(info.To), text.Duration(info.To.Sub(info.From)))
	line(w, "  settings  %s", info.Settings)
	for _, key := range slices.Sorted(maps.Keys(info.Resource)) {
		line(w, "  resource  %s=%s", key, info.Resource[key])
	}
	for _, class := range slices.Sorted(maps.Keys(info.Evicted)) {
		line(w, "  evicted   %s events before %s, to make room", class, text.Time(info.Evicted[class]))
	}
}

// Summary prints a summary.
func Summary(w io.Writer, s analysis.Summary) {
	for _, info := range s.Runs {
		run(w, info)
		for _, c := range s.Changes {
			if c.Run == info.ID {
				line(w, "  changed   at %s from %q to %q (%s)", text.Time(c.Time), c.Previous, c.Settings, c.Reason)
			}
		}
	}
	line(w, "%d events, %d lost", s.Events, s.Lost)
	var rows [][]string
	for _, t := range s.Types {
		rows = append(rows, append([]string{t.Name, fmt.Sprint(t.Count), text.Duration(t.Total)}, spread(t.Spread)...))
	}
	if len(rows) > 0 {
		fmt.Fprintln(w)
		table(w, "EVENT|COUNT|TOTAL|P50|P99|P99.9|MAX", rows)
	}
	s.InProgress.Limit(summarizedOpen)
	inProgress(w, s.InProgress, "fermata print -e in_progress lists them")
}

// summarizedOpen is how many things in progress a summary lists.
const summarizedOpen = 20

// Pauses prints the longest stops, and the percentiles of all.
func Pauses(w io.Writer, p analysis.Pauses) {
	if len(p.Operations) == 0 {
		line(w, "The recording has no stop.")
		return
	}
	var total int64
	var rows, percentiles [][]string
	for _, op := range p.Operations {
		total += op.AtSafepoint.Count
		percentiles = append(percentiles,
			append([]string{op.Name, fmt.Sprint(op.AtSafepoint.Count), fmt.Sprint(op.Failed), "to safepoint"}, spread(op.TimeToSafepoint)...),
			append([]string{"", "", "", "at safepoint"}, spread(op.AtSafepoint)...),
			append([]string{"", "", "", "release"}, spread(op.Release)...))
	}
	for _, s := range p.Longest {
		var notes []string
		if len(s.Stragglers) > 0 {
			notes = append(notes, s.Stragglers[0].String())
		}
		if s.Error != "" {
			notes = append(notes, "[failed]")
		}
		if s.Partial {
			notes = append(notes, "[recorded in part]")
		}
		rows = append(rows, []string{
			fmt.Sprint(s.ID), text.Time(s.Start), s.Operation,
			text.Duration(s.TimeToSafepoint), text.Duration(s.AtSafepoint), text.Duration(s.Release), strings.Join(notes, " "),
		})
	}
	line(w, "The longest %d of %d stops:", len(rows), total)
	table(w, "ID|START|OPERATION|TO SAFEPOINT|AT SAFEPOINT|RELEASE|STRAGGLER", rows)
	fmt.Fprintln(w)
	table(w, "OPERATION|STOPS|FAILED|PHASE|P50|P99|P99.9|MAX", percentiles)
}
