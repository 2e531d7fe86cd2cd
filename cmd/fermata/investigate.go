package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/cmd/fermata/internal/render"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/report"
	"github.com/fermata-go/fermata/internal/analysis/source"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain RECORDING", Short: "Say why requests were slow, and what to do; also from a plain Go trace",
		Example: `  fermata explain service.fermata
  fermata explain --trace 4bf92f3577b34da6a3ce929d0e0e4736 service.fermata
  fermata explain front.fermata back.fermata
  fermata explain trace.out
  fermata explain 'http://localhost:6060/debug/pprof/trace?seconds=5'
  fermata explain --safepoint 17 service.fermata
  fermata explain --from 2027-01-02T15:04:00Z --to 2027-01-02T15:05:00Z service.fermata`,
	}
	q, top, stop, asJSON := new(analysis.Question), positive(3), positive(0), jsonFlag(cmd)
	windowFlags(cmd.Flags(), &q.Window)
	traceFlag(cmd.Flags(), &q.Trace)
	cmd.Flags().Var(&stop, "safepoint", "explain the stop with this id")
	cmd.Flags().Var(&top, "top", "explain this many incidents, and this many tasks")
	cmd.MarkFlagsMutuallyExclusive("trace", "safepoint", "from")
	cmd.MarkFlagsMutuallyExclusive("trace", "safepoint", "to")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		src.AllowGoTraces = true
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
		Example: "  fermata profile --slow --sort total service.fermata\n  fermata profile --lines service.fermata\n  fermata profile --bias service.fermata\n  fermata profile --wall --task 'compact*' --state blocked service.fermata",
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
	var q analysis.Question
	cmd.Flags().TextVar(&q.Trace, "trace", q.Trace, "show where the time of the trace with this `ID` went, waits included")
	slow := cmd.Flags().Bool("slow", false, "show where the time of all slow requests went, waits included")
	for _, other := range []string{"bias", "wall", "stragglers", "state", "label", "worker", "task"} {
		cmd.MarkFlagsMutuallyExclusive("trace", "slow", other)
	}
	byTotal := false
	cmd.Flags().Func("sort", "order the rows by `self` time or by total time", func(text string) error {
		order := strings.ToLower(strings.TrimSpace(text))
		byTotal = order == "total"
		if !byTotal && order != "self" {
			return errors.New("give self or total")
		}
		return nil
	})
	cmd.MarkFlagsMutuallyExclusive("bias", "sort")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		if *slow || q.Trace != (analysis.TraceID{}) {
			src.AllowGoTraces, q.Window = true, which.Window
			if err := src.Keep(); err != nil {
				return err
			}
			paths, err := analysis.ReadPaths(ctx, src, q)
			return show(a, *asJSON, paths.Profile(analysis.Path, *byLine, byTotal, int(top)), err, render.Profile)
		}
		samples, err := analysis.ReadSamples(ctx, src, &which.SampleFilter)
		if *bias {
			return show(a, *asJSON, samples.Bias(*byLine, int(top)), err, render.Bias)
		}
		return show(a, *asJSON, samples.Profile(which.view(), *byLine, byTotal, int(top)), err, render.Profile)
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
