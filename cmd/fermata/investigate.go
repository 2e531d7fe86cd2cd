package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/cmd/fermata/internal/render"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/report"
	"github.com/fermata-go/fermata/internal/analysis/source"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain RECORDING", Short: "Say why the slowest requests and tasks were slow, and what to do",
		Example: `  fermata explain service.fermata
  fermata explain --trace 4bf92f3577b34da6a3ce929d0e0e4736 service.fermata
  fermata explain --safepoint 17 service.fermata
  fermata explain --from 2027-01-02T15:04:00Z --to 2027-01-02T15:05:00Z service.fermata`,
	}
	q, top, stop, asJSON := new(analysis.Question), positive(3), positive(0), jsonFlag(cmd)
	windowFlags(cmd.Flags(), &q.Window)
	traceFlag(cmd.Flags(), &q.Trace)
	cmd.Flags().Var(&stop, "safepoint", "explain the stop with this id")
	cmd.Flags().Var(&top, "top", "explain this many requests, and this many tasks")
	cmd.MarkFlagsMutuallyExclusive("trace", "safepoint", "from")
	cmd.MarkFlagsMutuallyExclusive("trace", "safepoint", "to")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		if err := src.Keep(); err != nil {
			return err
		}
		q.Top, q.Safepoint = int(top), int64(stop)
		result, err := analysis.Explain(ctx, src, q)
		return show(a, *asJSON, result, err, render.Explanations)
	})
}

func (a *app) profileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "profile RECORDING", Short: "Show self and total time by function or line",
		Example: "  fermata profile --lines service.fermata\n  fermata profile --bias service.fermata\n  fermata profile --wall --task 'compact*' --state blocked service.fermata",
	}
	var which sampleFlags
	which.register(cmd)
	windowFlags(cmd.Flags(), &which.Window)
	top, asJSON := positive(20), jsonFlag(cmd)
	cmd.Flags().Var(&top, "top", "show this many rows")
	byLine := cmd.Flags().Bool("lines", false, "by line instead of by function")
	bias := cmd.Flags().Bool("bias", false, "set CPU and wall samples side by side, and rank the gaps between polls")
	for _, other := range []string{"wall", "stragglers", "state", "label"} {
		cmd.MarkFlagsMutuallyExclusive("bias", other)
	}
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		samples, err := analysis.ReadSamples(ctx, src, &which.SampleFilter)
		if *bias {
			return show(a, *asJSON, samples.Bias(*byLine, int(top)), err, render.Bias)
		}
		return show(a, *asJSON, samples.Profile(which.view(), *byLine, int(top)), err, render.Profile)
	})
}

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report RECORDING", Short: "Write a report that opens in a browser, offline",
		Example: "  fermata report -o report.html service.fermata",
	}
	output := cmd.Flags().StringP("output", "o", "", "write to `FILE` instead of standard output")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		if err := src.Keep(); err != nil {
			return err
		}
		return a.writeTo(*output, src, func(w io.Writer) error { return report.Write(ctx, w, src) })
	})
}
