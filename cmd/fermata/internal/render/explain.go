package render

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/text"
)

func percent(part, whole time.Duration) string {
	return fmt.Sprintf("%5.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// Explanations prints each as a paragraph that ends with its verdict.
func Explanations(w io.Writer, explanations []analysis.Explanation) {
	for i, e := range explanations {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if i := e.Incident; i != nil && i.Requests > 1 {
			incident(w, i)
		}
		length := text.Duration(e.Length)
		if e.InProgress {
			length += " so far"
		}
		line(w, "%s: %s, from %s", e.Subject, length, startOf(e.Start))
		if e.Trace != (analysis.TraceID{}) {
			line(w, "  trace %x", e.Trace[:])
		}
		var rows [][]string
		for _, p := range e.Parts {
			rows = append(rows, []string{fmt.Sprintf("%10s", text.Duration(p.Time)), percent(p.Time, e.Length), string(p.Kind), p.What})
		}
		table(w, "", rows)
		if !e.Traced {
			surroundings(w, e.Surroundings)
		}
		for _, caveat := range e.Caveats {
			line(w, "  Note: %s", caveat)
		}
		line(w, "  Verdict: %s", e.Verdict.Text)
		if e.Verdict.Next != "" {
			line(w, "  Next: %s", e.Verdict.Next)
		}
	}
}

// startOf returns a time as --from reads it. A trace from before Go 1.25 has no date, and counts from Unix time's zero.
func startOf(t time.Time) string {
	if t.Year() == 1970 {
		return text.Duration(time.Duration(t.UnixNano())) + " into the trace"
	}
	return text.Time(t)
}

func incident(w io.Writer, i *analysis.Incident) {
	about := ""
	if i.Estimated {
		about = "about "
	}
	line(w, "Incident: %s%d requests lost %s in all, over %s (%s). The worst:", about, i.Requests, text.Duration(i.Cost), text.Duration(i.To.Sub(i.From)), strings.Join(i.Names, ", "))
}

func surroundings(w io.Writer, v analysis.Surroundings) {
	d := text.Duration
	if v.Sampled == 0 {
		line(w, "  Meanwhile: there is no sample of Go's runtime; throttled for %s", d(v.Throttled))
		return
	}
	line(w, "  Meanwhile, in %s around it (correlation only):", d(v.Sampled))
	line(w, "    GC: %d cycles, %s paused, %s of CPU, %s in assists", v.GCCycles, d(v.GCPause), d(v.GCCPU), d(v.AssistCPU))
	line(w, "    Go's scheduler: waits of up to %s; throttled for %s", d(v.SchedLatencyMax), d(v.Throttled))
}

func notes(w io.Writer, notes []string) {
	for _, note := range notes {
		line(w, "%s", note)
	}
}

// Profile prints self and total time.
func Profile(w io.Writer, p analysis.Profile) {
	notes(w, p.Notes)
	if len(p.Rows) == 0 {
		return
	}
	if p.View == analysis.Path {
		line(w, "%s of critical paths, waits included", text.Duration(p.Total))
	} else {
		line(w, "%s of %s samples", text.Duration(p.Total), strings.TrimSuffix(string(p.View), "s"))
	}
	var rows [][]string
	for _, r := range p.Rows {
		rows = append(rows, []string{text.Duration(r.Self), percent(r.Self, p.Total), text.Duration(r.Total), percent(r.Total, p.Total), r.Name})
	}
	table(w, "SELF||TOTAL||WHERE", rows)
}

// Bias prints the two samplers side by side, and the longest gaps between polls.
func Bias(w io.Writer, b analysis.Bias) {
	notes(w, b.Notes)
	if len(b.Rows) == 0 {
		return
	}
	var rows, gaps [][]string
	for _, r := range b.Rows {
		rows = append(rows, []string{fmt.Sprintf("%5.1f%%", r.CPU), fmt.Sprintf("%5.1f%%", r.Wall), r.Name})
	}
	for _, g := range b.Gaps {
		gaps = append(gaps, []string{text.Duration(g.Mean), text.Duration(g.Worst), fmt.Sprint(g.Samples), g.Poll, g.Hottest})
	}
	fmt.Fprintln(w, "\nSelf time of running workers:")
	table(w, "CPU|WALL (BIASED)|WHERE", rows)
	fmt.Fprintln(w, "\nThe code that runs longest without a poll, by how long samples waited for one:")
	table(w, "MEAN|WORST|SAMPLES|POLL REACHED|MOST CPU TIME UNDER THAT FUNCTION", gaps)
}
