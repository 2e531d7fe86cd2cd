package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// rounded returns d to three digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}

func printWords(out io.Writer, j *job, took time.Duration) {
	files := int64(len(j.files)) - j.skipped.Load()
	fmt.Fprintf(out, "%d words, %d distinct, in %d files, in %v\n", j.words(), len(j.ranking), files, rounded(took))
	for _, e := range j.ranking[:min(len(j.ranking), 3)] {
		fmt.Fprintf(out, "  %10d  %.40q\n", e.count, e.word)
	}
	fmt.Fprintf(out, "%d checkpoints, and each added up\n", j.checkpoints)
}

func printPauses(out io.Writer, pauses []time.Duration) {
	if len(pauses) == 0 {
		fmt.Fprintln(out, "no worker was paused")
		return
	}
	slices.Sort(pauses)
	at := func(percent int) time.Duration { return rounded(pauses[(len(pauses)*percent+99)/100-1]) }
	fmt.Fprintf(out, "%d worker pauses: median %v, p90 %v, p99 %v, longest %v\n", len(pauses), at(50), at(90), at(99), at(100))
}

func length(s sdktrace.ReadOnlySpan) time.Duration { return s.EndTime().Sub(s.StartTime()) }

func printSlowestStop(out io.Writer, spans []sdktrace.ReadOnlySpan) {
	roots := slices.DeleteFunc(slices.Clone(spans), func(s sdktrace.ReadOnlySpan) bool { return s.Parent().IsValid() })
	if len(roots) == 0 {
		return
	}
	slices.SortStableFunc(spans, func(a, b sdktrace.ReadOnlySpan) int { return a.StartTime().Compare(b.StartTime()) })
	fmt.Fprintln(out, "\nThe slowest stop, read back from the OpenTelemetry SDK:")
	printTree(out, spans, slices.MaxFunc(roots, func(a, b sdktrace.ReadOnlySpan) int { return cmp.Compare(length(a), length(b)) }), "", "")
}

var shownAttributes = []attribute.Key{"fermata.late", "fermata.worker", "fermata.cause", "fermata.where", "fermata.released"}

func printTree(out io.Writer, spans []sdktrace.ReadOnlySpan, s sdktrace.ReadOnlySpan, branch, indent string) {
	line := fmt.Sprintf("%-28s %9v ", branch+s.Name(), rounded(length(s)))
	for _, a := range s.Attributes() {
		if slices.Contains(shownAttributes, a.Key) {
			line += fmt.Sprintf(" %s=%v", strings.TrimPrefix(string(a.Key), "fermata."), a.Value.AsInterface())
		}
	}
	fmt.Fprintln(out, strings.TrimSpace(line))
	children := slices.DeleteFunc(slices.Clone(spans), func(c sdktrace.ReadOnlySpan) bool { return !c.Parent().Equal(s.SpanContext()) })
	for i, c := range children {
		if i < len(children)-1 {
			printTree(out, spans, c, indent+"├─ ", indent+"│  ")
		} else {
			printTree(out, spans, c, indent+"└─ ", indent+"   ")
		}
	}
}
