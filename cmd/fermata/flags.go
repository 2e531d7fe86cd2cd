package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event/settings"
)

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func windowFlags(flags *pflag.FlagSet, w *analysis.Window) {
	flags.TextVar(&w.From, "from", w.From, "leave out what ended before `TIME`: RFC 3339, or a duration since the start")
	flags.TextVar(&w.To, "to", w.To, "leave out what began after `TIME`")
}

func traceFlag(flags *pflag.FlagSet, id *analysis.TraceID) {
	flags.TextVar(id, "trace", *id, "only the trace with this `ID`, bare or in a traceparent")
}

func filterFlags(flags *pflag.FlagSet) *eventFilter {
	f := new(eventFilter)
	intervalFlags(flags, &f.Filter, "events")
	var patterns []string
	flags.FuncP("event", "e", "only events that match `PATTERNS`, such as 'db.*,worker.pause'", func(text string) error {
		patterns = append(patterns, text)
		s, err := settings.Parse(strings.Join(patterns, ","))
		f.Events = &s
		return err
	})
	return f
}

// intervalFlags are the filters that apply to events and requests alike.
func intervalFlags(flags *pflag.FlagSet, f *analysis.Filter, what string) {
	windowFlags(flags, &f.Window)
	traceFlag(flags, &f.Trace)
	flags.Func("min-duration", "only "+what+" that lasted at least `DURATION`", func(text string) (err error) {
		f.MinDuration, err = settings.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
		return err
	})
}

// A positive is a flag's count.
type positive int

func (p *positive) String() string { return fmt.Sprint(int(*p)) }
func (*positive) Type() string     { return "N" }

func (p *positive) Set(text string) error {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 {
		return errors.New("give a whole number, at least 1")
	}
	*p = positive(n)
	return nil
}

// sampleFlags are those that choose samples, for a profile or an export.
type sampleFlags struct {
	analysis.SampleFilter
	wall, stragglers bool
}

var states = []string{"runnable", "blocked", "waiting", "timed_waiting", "computing", "not_scheduled"}

func (s *sampleFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&s.wall, "wall", false, "use wall-clock samples, which are biased, instead of CPU samples")
	flags.BoolVar(&s.stragglers, "stragglers", false, "use the stacks of workers that were late for a stop")
	for _, name := range []string{"worker", "task"} {
		flags.Func(name, "only a "+name+" whose name matches `PATTERN`", func(text string) error {
			s.Worker = strings.TrimSpace(text)
			return nil
		})
	}
	flags.StringVar(&s.Label, "label", "", "only CPU samples with the pprof label `KEY=VALUE`")
	flags.Func("state", "only a wall sample's `STATE`, or a straggler's cause", func(text string) error {
		s.State = strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains(states, s.State) {
			return fmt.Errorf("give one of %s", strings.Join(states, ", "))
		}
		return nil
	})
	cmd.MarkFlagsMutuallyExclusive("wall", "stragglers", "label")
	cmd.MarkFlagsMutuallyExclusive("worker", "task")
}

// view is the one asked for. A state implies wall samples, unless only a straggler can have it.
func (s *sampleFlags) view() analysis.View {
	switch {
	case s.stragglers, !s.wall && (s.State == "computing" || s.State == "not_scheduled"):
		return analysis.Stragglers
	case s.wall, s.State != "":
		return analysis.Wall
	}
	return analysis.CPU
}
