package analysis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/text"
)

const (
	// maxOwn bounds the events kept of one subject, at about 100 bytes each.
	maxOwn = 200_000
	// maxGathered bounds the bytes of evidence that all subjects have at once.
	maxGathered = 96 << 20
	// maxNearby bounds each other kind of evidence.
	maxNearby = 2000
	// margin is how far from its longest event a request's others are looked for.
	margin = int64(5 * time.Second)
)

// evidence is what a recording holds about a subject and its time. Subjects share what they can.
type evidence struct {
	own      []event.Record
	overflow int
	heldBy   map[int64]*Stop // by id; nil until the stop has been seen
	stops    top[*Stop]
	rivals   top[*rival]
	process  []*event.Record   // go.runtime, cgroup.throttle and events.lost
	changes  *[]SettingsChange // all of its run's
	bytes    int
}

// A rival is another task, which may have filled the slots.
type rival struct {
	worker, group string
	start, end    int64
	ran           time.Duration
}

// A gatherer is one reading for the evidence of some subjects.
type gatherer struct {
	subjects []*subject // those that it has not put off
	bytes    int
	roles    perType[role]
	texts    texts

	// Of the run being read.
	run      string
	current  []*subject
	byOwner  map[owner][]*subject
	from, to int64
	changes  map[string]*[]SettingsChange
}

// An owner is what the events of one subject have in common: a trace, or else a worker, or else a start.
type owner struct {
	trace  TraceID
	worker uint64
	start  int64
}

func (s *subject) owner() owner {
	if s.trace != (TraceID{}) {
		return owner{trace: s.trace}
	}
	if id := s.longest.Worker().ID; id != 0 {
		return owner{worker: id}
	}
	return owner{start: s.start}
}

// gather reads src once, and returns how many of the subjects, from the first, now have their
// evidence. That is at least one. The rest did not fit in memory beside them.
func gather(ctx context.Context, src *source.Source, subjects []*subject) (int, error) {
	g := &gatherer{subjects: subjects, roles: perType[role]{choose: roleOf}, changes: map[string]*[]SettingsChange{}}
	for _, s := range subjects {
		if g.changes[s.run] == nil {
			g.changes[s.run] = new([]SettingsChange)
		}
		s.evidence = &evidence{
			heldBy: map[int64]*Stop{}, changes: g.changes[s.run],
			stops:  top[*Stop]{limit: maxNearby, size: func(s **Stop) time.Duration { return (*s).Length() }},
			rivals: top[*rival]{limit: maxNearby, size: func(r **rival) time.Duration { return (*r).ran }},
		}
	}
	finder := newStopFinder(g.addStop)
	finder.onRun = func(info *format.Info) { g.chooseCurrent(info.ID) }
	err := finder.scan(ctx, src, func(r event.Record) bool {
		g.add(r)
		if g.bytes > maxGathered && len(g.subjects) > 1 {
			g.putOffHalf()
		}
		return finder.add(r)
	})
	return len(g.subjects), err
}

func (g *gatherer) chooseCurrent(run string) {
	g.run, g.current, g.byOwner, g.from, g.to = run, nil, map[owner][]*subject{}, 1<<62, 0
	for _, s := range g.subjects {
		if s.run != run {
			continue
		}
		g.current, g.from, g.to = append(g.current, s), min(g.from, s.start-margin), max(g.to, s.end+margin)
		if s.stop == nil {
			g.byOwner[s.owner()] = append(g.byOwner[s.owner()], s)
		}
	}
}

func (g *gatherer) putOffHalf() {
	half := (len(g.subjects) + 1) / 2
	for _, s := range g.subjects[half:] {
		g.bytes -= s.bytes
		s.evidence = nil
	}
	g.subjects = g.subjects[:half]
	g.chooseCurrent(g.run)
}

func (g *gatherer) charge(s *subject, bytes int) {
	s.bytes += bytes
	g.bytes += bytes
}

func (g *gatherer) addStop(stop Stop) {
	start := stop.Start.UnixNano()
	charged := false
	for _, s := range g.current {
		_, held := s.heldBy[stop.ID]
		if held {
			s.heldBy[stop.ID] = &stop
		}
		near := s.overlaps(start, start+int64(stop.Length()), 0) && stop.Length() >= s.stops.least
		if near {
			s.stops.offer(&stop)
		}
		if !charged && (held || near) {
			charged = true
			g.charge(s, stop.size())
		}
	}
}

func (g *gatherer) add(r event.Record) {
	start, end := r.UnixNano()
	role := g.roles.of(r)
	switch {
	case role == settingsRole && g.changes[g.run] != nil:
		addSettingsChange(g.changes[g.run], g.run, r)
	case role == noRole || end < g.from || start > g.to:
	case !role.ofAWorker():
		g.addProcess(new(r.Clone()), start, end)
	default:
		for _, key := range [...]owner{{trace: r.TraceID()}, {worker: r.Worker().ID}, {start: start}} {
			if key != (owner{}) {
				g.addOwn(g.byOwner[key], r, role)
			}
		}
		if role == taskRole {
			g.addRival(r, start, end)
		}
	}
}

func (g *gatherer) addProcess(r *event.Record, start, end int64) {
	for _, s := range g.current {
		if s.overlaps(start, end, margin) && len(s.process) < maxOwn {
			s.process = append(s.process, r)
			g.charge(s, 16)
		}
	}
}

func (g *gatherer) addOwn(candidates []*subject, r event.Record, role role) {
	start, end := r.UnixNano()
	for _, s := range candidates {
		if !s.overlaps(start, end, margin) || !s.owns(r) {
			continue
		}
		if s.trace != (TraceID{}) {
			s.start, s.end = min(s.start, start), max(s.end, end)
		}
		if r.Duration() > s.longest.Duration() {
			s.longest = r.Clone()
		}
		if len(s.own) >= maxOwn || s.bytes > maxGathered {
			s.overflow++
			continue
		}
		s.own = append(s.own, r.Clone())
		g.charge(s, r.Size())
		if role == pauseRole {
			id := int64(catalog.Pause.Decode(r).SafepointID)
			if s.heldBy[id] == nil {
				s.heldBy[id] = nil
			}
		}
	}
}

func (g *gatherer) addRival(r event.Record, start, end int64) {
	var task *rival
	f := catalog.TaskRun.Decode(r)
	for _, s := range g.current {
		if !s.overlaps(start, end, 0) || f.Run < s.rivals.least || s.owns(r) {
			continue
		}
		if task == nil {
			task = &rival{g.texts.copy(f.Worker), g.texts.copy(f.Group), start, end, f.Run}
		}
		if len(s.rivals.items) < maxNearby {
			g.charge(s, 2*64) // the list grows to twice its limit
		}
		s.rivals.offer(task)
	}
}

func (s *subject) overlaps(start, end, margin int64) bool {
	return end >= s.start-margin && start <= s.end+margin
}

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
			records = append(records, *r)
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
func (s *subject) caveats(info format.Info) []string {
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
		if s.start < info.Evicted[class].UnixNano() {
			add("Some %s events of that time were evicted from the ring.", class)
		}
	}
	for _, c := range *s.changes {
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
	var under []string
	thresholds := thresholdsAt(time.Unix(0, s.end), info, *s.changes)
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
