package render

import (
	"io"
	"slices"
	"strings"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/text"
)

const (
	// maxIndent bounds the levels that are drawn, so that the output does not grow with the square of a trace's depth.
	maxIndent = 64

	traceHeader = "START                        END                 LENGTH  SPAN OR EVENT\n"
	endLayout   = "15:04:05.000000Z"
	noEnd       = "in progress     "
)

// beforeTree is as wide as the columns before the tree.
var beforeTree = strings.Repeat(" ", strings.Index(traceHeader, "SPAN"))

// Trace prints the events of one trace, each under its span. If none is a span, it prints them as [AppendEvent] does.
func Trace(w io.Writer, records []event.Record) {
	if !slices.ContainsFunc(records, analysis.IsSpan) {
		for _, r := range records {
			_, _ = w.Write(AppendEvent(nil, r))
		}
		return
	}
	_, _ = io.WriteString(w, traceHeader)
	for _, root := range analysis.SpanTrees(records) {
		branch(w, root, "", "", 0)
	}
}

// branch prints a tree. first goes before its first line, and rest before the others.
func branch(w io.Writer, tree analysis.SpanTree, first, rest string, depth int) {
	b := append(text.AppendTime(nil, tree.Start()), "  "...)
	if catalog.InProgress.Is(tree.Record) {
		b = append(b, noEnd...)
	} else {
		b = tree.End().UTC().AppendFormat(b, endLayout)
	}
	b = append(appendLength(b, tree.Record), first...)
	where := tree.Stack().String()
	if analysis.IsSpan(tree.Record) {
		b = appendSpan(b, tree.Record, depth == 0)
	} else {
		b, where = appendContent(b, tree.Record)
	}
	_, _ = w.Write(appendStack(b, where, beforeTree+rest+"    "))
	for i, child := range tree.Children {
		joint, below := "├─ ", "│  "
		if i == len(tree.Children)-1 {
			joint, below = "└─ ", "   "
		}
		if depth >= maxIndent {
			below = ""
		}
		branch(w, child, rest+joint, rest+below, depth+1)
	}
}

// appendSpan appends what a span says of itself. atTop is set if its parent is not shown.
func appendSpan(b []byte, r event.Record, atTop bool) []byte {
	b = append(b, text.Safe(analysis.SpanName(r))...)
	f := catalog.Span.Decode(r) // a span in progress has the parent alone
	var marks []string
	if catalog.Span.Is(r) && f.Kind != "internal" {
		marks = append(marks, f.Kind)
	}
	if f.Status == catalog.StatusError {
		marks = append(marks, "failed")
	}
	if atTop && f.Parent != "" {
		marks = append(marks, "under span "+f.Parent)
	}
	if len(marks) > 0 {
		b = append(b, " ["+text.Safe(strings.Join(marks, ", "))+"]"...)
	}
	if f.Attributes != "" {
		b = append(append(b, ' '), text.Safe(f.Attributes)...)
	}
	return b
}
