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

func (a *app) printCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "print RECORDING", Short: "Print events, one to a line",
		Example: "  fermata print -e 'db.*' --min-duration 5ms service.fermata\n  fermata print --from 10s --to 12s --json service.fermata | jq .fields",
	}
	asJSON, filter := cmd.Flags().Bool("json", false, "print JSON Lines"), filterFlags(cmd.Flags())
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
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
