package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/text"
)

// Surroundings is what the whole process did in the samples that overlap a subject. It is
// correlation: the samples are longer than most requests, and name no goroutine.
type Surroundings struct {
	Sampled         time.Duration `json:"sampled_ns"` // 0 if there is no sample of Go's runtime
	Processors      int64         `json:"processors"`
	GCCycles        int64         `json:"gc_cycles"`
	GCPause         time.Duration `json:"gc_pause_ns"`
	GCCPU           time.Duration `json:"gc_cpu_ns"`
	AssistCPU       time.Duration `json:"assist_cpu_ns"`
	SchedLatencyMax time.Duration `json:"sched_latency_max_ns"`
	Runnable        int64         `json:"runnable"` // goroutines, on average
	Throttled       time.Duration `json:"throttled_ns"`
}

func (s *subject) nearby(name string) (records []event.Record) {
	for _, r := range s.process {
		if start, end := r.UnixNano(); r.Schema().Name == name && s.overlaps(start, end, 0) {
			records = append(records, r)
		}
	}
	return records
}

func (s *subject) surroundings() (v Surroundings) {
	samples := s.nearby(catalog.GoRuntime.Name)
	for _, r := range samples {
		f := catalog.GoRuntime.Decode(r)
		v.Sampled += r.Duration()
		v.Processors = int64(f.Processors)
		v.GCCycles += int64(f.GCCycles)
		v.GCPause += f.GCPause
		v.GCCPU += f.GCCpu
		v.AssistCPU += f.AssistCPU
		v.SchedLatencyMax = max(v.SchedLatencyMax, f.SchedLatencyMax)
		v.Runnable += int64(f.Runnable)
	}
	v.Runnable /= int64(max(len(samples), 1))
	for _, r := range s.nearby(catalog.Throttle.Name) {
		v.Throttled += catalog.Throttle.Decode(r).Throttled
	}
	return v
}

// caveats says what the recording may not show of the subject.
func (s *subject) caveats(info format.Info, traced bool) []string {
	caveats := []string{}
	add := func(format string, args ...any) { caveats = append(caveats, fmt.Sprintf(format, args...)) }
	for _, r := range s.nearby(event.LostName) {
		lost := catalog.Lost.Decode(r)
		add("%d events were lost around then (%s).", lost.Count, lost.Reason)
	}
	if s.overflow > 0 {
		add("%d of its events were not looked at.", s.overflow)
	}
	if s.start < info.From.UnixNano() {
		add("It began before the recording did.")
	}
	for _, class := range slices.Sorted(maps.Keys(info.Evicted)) {
		if s.start < info.Evicted[class].UnixNano() && (!s.whole || class == event.Stop.String()) {
			add("Some %s events of that time were evicted from the ring.", class)
		}
	}
	for _, c := range s.changes {
		if at := c.Time.UnixNano(); s.overlaps(at, at, 0) {
			add("The settings changed during it, from %q to %q.", c.Previous, c.Settings)
		}
	}
	if s.stop != nil {
		if s.stop.Partial {
			add("Some of the stop's events are not in the recording.")
		}
		return caveats
	}
	if traced {
		return caveats
	}
	var under []string
	thresholds := thresholdsAt(time.Unix(0, s.end), info, s.changes)
	for _, name := range []string{catalog.Pause.Name, catalog.TaskQueue.Name, catalog.Block.Name} {
		if threshold, on := thresholds[name]; !on {
			add("%s was off.", name)
		} else if threshold > 0 {
			under = append(under, name+" under "+text.Duration(threshold))
		}
	}
	if len(under) > 0 {
		add("Not recorded: %s.", strings.Join(under, ", "))
	}
	return caveats
}
