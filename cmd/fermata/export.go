package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/cmd/fermata/internal/export"
	"github.com/fermata-go/fermata/cmd/fermata/internal/otlp"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/text"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export RECORDING", Short: "Convert a recording for another tool, or send it to a Collector",
		Example: `  fermata export -o service.pftrace service.fermata
  fermata export --format gotrace -o trace.out service.fermata
  fermata export --format pprof -o cpu.pb.gz service.fermata
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 fermata export --otlp service.fermata`,
	}
	flags := cmd.Flags()
	filter := filterFlags(flags)
	kind := flags.String("format", "perfetto", "`perfetto`; pprof or folded for profiling samples; or gotrace for go tool trace")
	var which sampleFlags
	which.register(cmd)
	output := flags.StringP("output", "o", "", "write to `FILE` instead of standard output")
	send := flags.Bool("otlp", false, "send spans to where the OTEL_EXPORTER_OTLP_* variables say")
	onlyDropped := flags.Bool("dropped", false, "with --otlp, send only the requests that the service did not export")
	cmd.MarkFlagsMutuallyExclusive("otlp", "output")
	cmd.MarkFlagsMutuallyExclusive("otlp", "format")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		format := strings.ToLower(strings.TrimSpace(*kind))
		// A filter that does not apply would be ignored in silence.
		foreign := []string{"wall", "stragglers", "worker", "task", "label", "state"}
		if format == "pprof" || format == "folded" {
			foreign = []string{"event", "min-duration", "trace"}
		}
		if format == "gotrace" {
			foreign = append(foreign, "event", "min-duration")
		}
		if !*send {
			foreign = append(foreign, "dropped")
		}
		if i := slices.IndexFunc(foreign, flags.Changed); i >= 0 {
			return usageError{fmt.Errorf("--%s does not apply to this kind of export", foreign[i])}
		}
		keep := func(r event.Record) bool { return filter.keeps(src, r) }
		if *send {
			return a.checked(filter, a.replay(ctx, src, keep, *onlyDropped))
		}
		which.Window = filter.Window
		switch format {
		case "perfetto":
			return a.checked(filter, a.writeTo(*output, src, func(w io.Writer) error { return export.Perfetto(ctx, src, keep, w) }))
		case "pprof":
			which.ByLabels = true
			return a.exportSamples(ctx, src, &which, *output, export.Pprof)
		case "gotrace":
			return a.exportGoTrace(ctx, src, &filter.Filter, *output)
		case "folded":
			return a.exportSamples(ctx, src, &which, *output, export.Folded)
		}
		return usageError{fmt.Errorf("--format is perfetto, pprof, folded or gotrace, not %q", *kind)}
	})
}

func (a *app) exportSamples(ctx context.Context, src *source.Source, which *sampleFlags, path string, write func(io.Writer, analysis.Samples, analysis.View) error) error {
	return a.writeTo(path, src, func(w io.Writer) error {
		samples, err := analysis.ReadSamples(ctx, src, &which.SampleFilter)
		if !usable(err) {
			return err
		}
		for _, note := range samples.Notes(which.view()) {
			a.note("%s", note)
		}
		return cmp.Or(write(w, samples, which.view()), err)
	})
}

// exportGoTrace writes one stretch, since Go's tools read no trace that has a gap.
func (a *app) exportGoTrace(ctx context.Context, src *source.Source, filter *analysis.Filter, path string) error {
	if err := src.Keep(); err != nil {
		return err
	}
	stretches, readErr := analysis.FindStretches(ctx, src, filter.Window, filter.Trace)
	if !usable(readErr) {
		return readErr
	}
	latest := stretches[len(stretches)-1]
	if len(stretches) > 1 {
		run := src.Runs[max(slices.IndexFunc(src.Runs, func(run format.Info) bool { return run.ID == latest[0].Recorder }), 0)]
		advice := "choose another with --trace, or --from and --to"
		if stretches[0][0].Recorder != run.ID {
			advice = "for another process's, give only its recording"
		}
		a.note("this is the latest of %d stretches of Go's trace, that of %s (pid %d) from %s to %s; %s",
			len(stretches), run.Program, run.PID, text.Time(latest.From()), text.Time(latest.To()), advice)
	}
	return a.writeTo(path, src, func(w io.Writer) error {
		_, err := io.Copy(w, latest.Reader())
		return cmp.Or(err, readErr)
	})
}

func (a *app) replay(ctx context.Context, src *source.Source, keep func(event.Record) bool, onlyDropped bool) error {
	exporter, err := otlp.NewExporter(ctx)
	if err != nil {
		return err
	}
	if onlyDropped {
		keep, err = export.OnlyDropped(ctx, src, keep)
		if !usable(err) {
			return err
		}
	}
	result, err := export.OTLP(ctx, src, keep, exporter)
	if usable(err) {
		fmt.Fprintf(a.out, "sent %d spans; left out %d of stops that are not whole\n", result.Sent, result.LeftOut)
		switch {
		case result.Unfinished > 0:
			a.note("spans that were still in progress, which OTLP cannot express, were not sent: %d", result.Unfinished)
		case result.Sent+result.LeftOut > 0:
		case onlyDropped:
			a.note("no request that passes the filters was left unexported by the service")
		default:
			a.note("only the service's spans, operations, tasks, a traced request's waits and your own events make spans")
		}
	}
	return err
}
