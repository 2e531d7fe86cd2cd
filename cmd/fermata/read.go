package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/cmd/fermata/internal/render"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
)

func (a *app) summaryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "summary RECORDING", Short: "Say what a recording covers, and count its events",
		Example: "  fermata summary service.fermata\n  fermata summary /var/lib/service/recordings",
	}
	asJSON := jsonFlag(cmd)
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		result, err := analysis.Summarize(ctx, src)
		return show(a, *asJSON, result, err, render.Summary)
	})
}

func (a *app) pausesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pauses RECORDING", Short: "List the longest stops, and percentiles for each operation",
		Example: "  fermata pauses service.fermata\n  fermata pauses --top 1000 --json service.fermata",
	}
	asJSON, top := jsonFlag(cmd), positive(20)
	cmd.Flags().Var(&top, "top", "list this many stops")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		result, err := analysis.FindPauses(ctx, src, int(top))
		return show(a, *asJSON, result, err, render.Pauses)
	})
}

func (a *app) requestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "requests RECORDING", Short: "List requests by name, with percentiles and the slowest of each",
		Example: "  fermata requests service.fermata\n  fermata requests --from 10s --top 1000 --json service.fermata",
	}
	asJSON, top, filter := jsonFlag(cmd), positive(20), new(analysis.Filter)
	cmd.Flags().Var(&top, "top", "list this many names, and this many requests in progress")
	intervalFlags(cmd.Flags(), filter, "requests")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		if err := src.Keep(); err != nil {
			return err
		}
		result, err := analysis.CountRequests(ctx, src, filter)
		result.Limit(int(top))
		return show(a, *asJSON, result, err, render.Requests)
	})
}

func (a *app) printCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "print RECORDING", Short: "Print events, one to a line",
		Example: "  fermata print -e 'db.*' --min-duration 5ms service.fermata\n  fermata print --trace 4bf92f3577b34da6a3ce929d0e0e4736 service.fermata\n  fermata print --from 10s --to 12s --json service.fermata | jq .fields",
	}
	asJSON, filter := cmd.Flags().Bool("json", false, "print JSON Lines"), filterFlags(cmd.Flags())
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		if filter.Trace != (analysis.TraceID{}) && !*asJSON {
			return a.checked(filter, a.printTrace(ctx, src, filter))
		}
		appendEvent := render.AppendEvent
		if *asJSON {
			appendEvent = render.AppendEventJSON
		}
		if isTerminal(a.stdout) { // the events show the progress
			src.Progress = nil
		}
		var line []byte
		err := src.Each(ctx, func(r event.Record) bool {
			if !filter.keeps(src, r) {
				return true
			}
			line = appendEvent(line[:0], r)
			_, err := a.out.Write(line)
			return err == nil
		})
		return a.checked(filter, err)
	})
}

// maxTreeBytes is how much of a trace's events is put in order at a time: about 400,000 spans.
const maxTreeBytes = 64 << 20

// printTrace prints the events of the filter's trace, each under its span.
func (a *app) printTrace(ctx context.Context, src *source.Source, filter *eventFilter) error {
	var records []event.Record
	size := 0
	err := src.Each(ctx, func(r event.Record) bool {
		if !filter.keeps(src, r) {
			return true
		}
		records, size = append(records, r.Clone()), size+r.Size()
		if size >= maxTreeBytes {
			render.Trace(a.out, records)
			a.note("the trace is too large for one tree, so another follows")
			records, size = nil, 0
		}
		return true
	})
	render.Trace(a.out, records)
	return err
}

// checked notes the filter's patterns that matched nothing, or else that it kept nothing, in a
// reading that ended with err.
func (a *app) checked(filter *eventFilter, err error) error {
	switch unmatched := filter.Check(); {
	case !usable(err):
	case unmatched != nil:
		a.note("%v", unmatched)
	case !filter.seen && err == nil:
		a.note("the recording has no event")
	case filter.seen && !filter.kept:
		a.note("no event passes the filters; fermata summary says what the recording covers")
	}
	return err
}
