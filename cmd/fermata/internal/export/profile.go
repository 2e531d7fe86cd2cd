package export

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/sys/stack"

	"github.com/google/pprof/profile"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/text"
)

// sampleTypes name the views in pprof, which shows the name above every report.
var sampleTypes = map[analysis.View]string{analysis.CPU: "cpu", analysis.Wall: "wall_safepoint_biased", analysis.Stragglers: "late"}

// cpuPeriod is the time between two samples of Go's CPU profiler, which runs at 100 Hz.
const cpuPeriod = 10 * time.Millisecond

// Pprof writes one view as a pprof profile, with the host's labels and each sample's worker
// and state. The CPU view has the types of Go's own CPU profile, without which pprof would
// neither merge nor compare the two.
func Pprof(w io.Writer, samples analysis.Samples, view analysis.View) error {
	mapping := &profile.Mapping{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}
	timeType := &profile.ValueType{Type: sampleTypes[view], Unit: "nanoseconds"}
	p := &profile.Profile{
		SampleType: []*profile.ValueType{timeType}, Mapping: []*profile.Mapping{mapping},
		TimeNanos: samples.Start.UnixNano(), DurationNanos: int64(samples.End.Sub(samples.Start)), Comments: samples.Notes(view),
	}
	if view == analysis.CPU {
		p.SampleType = []*profile.ValueType{{Type: "samples", Unit: "count"}, timeType}
		p.PeriodType, p.Period = timeType, int64(cpuPeriod)
	}
	workerKey, stateKey := unusedKey("worker", samples.Views[view]), unusedKey("state", samples.Views[view])
	functions, locations := map[[2]string]*profile.Function{}, map[stack.Frame]*profile.Location{}
	for _, s := range samples.Views[view] {
		sample := &profile.Sample{Value: []int64{int64(s.Time)}, Label: map[string][]string{}}
		if view == analysis.CPU {
			sample.Value = []int64{int64(s.Time.Round(cpuPeriod) / cpuPeriod), int64(s.Time)}
		}
		labels := label.Parse(s.Labels)
		labels[workerKey], labels[stateKey] = s.Worker, s.State
		for key, value := range labels {
			if value != "" { // pprof has no empty labels
				sample.Label[text.Safe(key)] = []string{text.Safe(value)}
			}
		}
		for _, f := range s.Stack.Frames {
			key := [2]string{f.Function, f.File}
			if functions[key] == nil {
				functions[key] = &profile.Function{ID: uint64(len(functions) + 1), Name: text.Safe(f.Function), Filename: text.Safe(f.File)}
				p.Function = append(p.Function, functions[key])
			}
			if locations[f] == nil {
				locations[f] = &profile.Location{ID: uint64(len(locations) + 1), Mapping: mapping, Line: []profile.Line{{Function: functions[key], Line: int64(f.Line)}}}
				p.Location = append(p.Location, locations[f])
			}
			sample.Location = append(sample.Location, locations[f])
		}
		p.Sample = append(p.Sample, sample)
	}
	return p.Write(w)
}

// unusedKey puts underscores before key until no label of the host's has it.
func unusedKey(key string, samples []*analysis.Sample) string {
	uses := func(s *analysis.Sample) bool {
		_, used := label.Parse(s.Labels)[key]
		return used
	}
	for slices.ContainsFunc(samples, uses) {
		key = "_" + key
	}
	return key
}

// Folded writes one view as folded stacks, with times in microseconds.
func Folded(w io.Writer, samples analysis.Samples, view analysis.View) error {
	times := map[string]time.Duration{}
	for _, s := range samples.Views[view] {
		var names []string
		if view == analysis.Wall {
			names = append(names, "wall (safepoint-biased)")
		}
		for _, f := range slices.Backward(s.Stack.Frames) {
			names = append(names, strings.ReplaceAll(text.Safe(f.Function), ";", ","))
		}
		times[strings.Join(names, ";")] += s.Time
	}
	for _, line := range slices.Sorted(maps.Keys(times)) {
		if _, err := fmt.Fprintln(w, line, times[line].Microseconds()); err != nil {
			return err
		}
	}
	return nil
}
