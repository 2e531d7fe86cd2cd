package report

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

const (
	// maxText bounds the distinct text in a report, which is mostly stragglers' stacks.
	maxText = 8 << 20
	// minFlameShare leaves out frames too narrow to see even when zoomed in a hundredfold.
	minFlameShare = 20_000
	maxFlameNodes = 30_000
)

// data is what the viewer is given. Times are nanoseconds since Start. What there is much of
// is in rows of numbers, in which a text is its index in Texts; viewer/data.js names them.
type data struct {
	Runs          []format.Info                     `json:"runs"`
	Start         time.Time                         `json:"start"`
	Length        time.Duration                     `json:"length"`
	Events        int64                             `json:"events"`
	Notes         []string                          `json:"notes"`
	Findings      []finding                         `json:"findings"`
	UserEvents    []analysis.TypeSummary            `json:"userEvents"`
	Requests      analysis.Requests                 `json:"requests"`
	InProgress    analysis.OpenList                 `json:"inProgress"`
	Operations    []analysis.OperationSummary       `json:"operations"`
	Distributions map[string]*analysis.Distribution `json:"distributions"`
	PerDecade     int                               `json:"perDecade"`
	Flames        map[analysis.View]flame           `json:"flames"`
	Texts         []string                          `json:"texts"`
	Stops         rows                              `json:"stops"`
	Attempts      rows                              `json:"attempts"`
	Stragglers    rows                              `json:"stragglers"`
	Activity      rows                              `json:"activity"`
	Process       rows                              `json:"process"`

	index map[string]int64
	size  int
}

// rows is a JSON array of arrays of numbers. It is kept as text, which takes a fifth of the memory.
type rows struct {
	text  []byte // with no outer brackets
	count int64
}

func (r *rows) add(numbers ...int64) {
	if r.count > 0 {
		r.text = append(r.text, ',')
	}
	r.count++
	r.text = append(r.text, '[')
	for _, n := range numbers {
		r.text = append(strconv.AppendInt(r.text, n, 10), ',')
	}
	r.text[len(r.text)-1] = ']'
}

func (r rows) MarshalJSON() ([]byte, error) {
	return slices.Concat([]byte("["), r.text, []byte("]")), nil
}

type finding struct {
	analysis.Verdict
	Title  string           `json:"title"`
	Start  time.Duration    `json:"start"`
	Length time.Duration    `json:"length"`
	StopID int64            `json:"stop"`
	Trace  analysis.TraceID `json:"trace"`
}

type flame struct {
	Notes []string  `json:"notes"`
	Nodes [][]int64 `json:"nodes"` // depth first
}

func (d *data) text(s string) int64 {
	if _, known := d.index[s]; !known && d.size+len(s) > maxText && len(s) > 100 {
		s = "(left out for size; see fermata print)"
	}
	i, known := d.index[s]
	if !known {
		i = int64(len(d.Texts))
		d.index[s], d.Texts, d.size = i, append(d.Texts, s), d.size+len(s)
	}
	return i
}

func (d *data) at(t time.Time) int64 { return int64(t.Sub(d.Start)) }

func newData(o analysis.Overview) *data {
	d := &data{
		Runs: o.Runs, Events: o.Events, Notes: o.Notes, Operations: o.Operations, Distributions: o.Distributions,
		Requests: o.Requests, InProgress: o.InProgress,
		PerDecade: analysis.BucketsPerDecade, Flames: map[analysis.View]flame{}, index: map[string]int64{},
	}
	d.Requests.InProgress = analysis.OpenList{} // they are in d.InProgress
	if len(o.Runs) > 0 {
		d.Start = slices.MinFunc(o.Runs, func(a, b format.Info) int { return a.From.Compare(b.From) }).From.Truncate(time.Millisecond)
		d.Length = slices.MaxFunc(o.Runs, func(a, b format.Info) int { return a.To.Compare(b.To) }).To.Sub(d.Start)
	}
	d.UserEvents = slices.DeleteFunc(o.Types, func(t analysis.TypeSummary) bool { return catalog.Is(t.Name) })
	for _, f := range o.Findings {
		d.Findings = append(d.Findings, finding{f.Verdict, f.Title, f.Start.Sub(d.Start), f.Length, f.StopID, f.Trace})
	}
	for _, s := range o.Stops {
		d.addStop(s)
	}
	for _, r := range slices.Concat(o.Activity, o.Spans) {
		d.addActivity(r)
	}
	for _, r := range o.Process {
		d.addProcess(r)
	}
	for _, view := range []analysis.View{analysis.CPU, analysis.Wall, analysis.Stragglers} {
		d.Flames[view] = flame{o.Samples.Notes(view), d.flameNodes(o.Samples.Views[view])}
	}
	return d
}

func (d *data) addStop(s analysis.Stop) {
	row, next := d.Stops.count, ""
	if s.Slow() {
		next = s.Judge().Next
	}
	d.Stops.add(
		s.ID, d.at(s.Start), int64(s.TimeToSafepoint), int64(s.AtSafepoint), int64(s.Release), d.text(s.Operation), d.text(s.Caller), d.text(s.Error), d.text(next),
	)
	for _, a := range s.Attempts {
		d.Attempts.add(row, int64(a.Offset), int64(a.Length))
	}
	for _, late := range s.Stragglers {
		d.Stragglers.add(
			row, int64(late.Offset), int64(late.Length), late.WorkerID, d.text(late.Worker), d.text(late.Cause), d.text(late.Where), d.text(late.Poll), d.text(late.Stack.String()),
		)
	}
}

// addProcess adds a sample of Go's runtime or of throttling. Each has none of the other's fields.
func (d *data) addProcess(r event.Record) {
	f := catalog.GoRuntime.Decode(r)
	d.Process.add(d.at(r.Start()), int64(r.Duration()), int64(f.GCCycles), int64(f.GCCpu), int64(f.GCPause), int64(f.SchedLatencyMax), int64(f.Processors), int64(catalog.Throttle.Decode(r).Throttled))
}

func (d *data) addActivity(r event.Record) {
	name, worker := r.Schema().Name, r.Worker()
	kind, what := "event", name
	switch name {
	case catalog.TaskRun.Name:
		kind, what = "running", "in group "+catalog.TaskRun.Decode(r).Group
	case catalog.TaskQueue.Name:
		kind, what = "queued", "in group "+catalog.TaskQueue.Decode(r).Group
	case catalog.Block.Name:
		kind, what = "blocked", "on "+catalog.Block.Decode(r).On
	case catalog.Pause.Name:
		kind, what = "held", "by "+catalog.Pause.Decode(r).Operation
	case catalog.Span.Name:
		f := catalog.Span.Decode(r)
		kind, what = "span", f.Name
		if f.Request {
			kind, what = "request", f.RequestName()
		}
		worker = event.Worker{Name: what}
	case catalog.InProgress.Name:
		f := catalog.InProgress.Decode(r)
		kind, what = "unfinished", f.Kind+" "+f.Name
		if worker.ID == 0 {
			worker.Name = f.Name
		}
	}
	var trace string
	if id := r.TraceID(); r.HasSpan() {
		trace = hex.EncodeToString(id[:])
	}
	if worker.ID == 0 && kind == "event" {
		worker.Name = name
	}
	d.Activity.add(
		d.at(r.Start()), int64(r.Duration()), int64(worker.ID), d.text(fmt.Sprintf("%.100s", worker.Name)), d.text(kind), d.text(fmt.Sprintf("%.100s", what)), d.text(trace),
	)
}

type flameNode struct {
	total, self time.Duration
	children    map[string]*flameNode
}

func (d *data) flameNodes(samples []*analysis.Sample) (rows [][]int64) {
	root := new(flameNode)
	for _, s := range samples {
		node := root
		node.total += s.Time
		for _, f := range slices.Backward(s.Stack.Frames) {
			name := stack.ShortName(f.Function)
			if node.children == nil {
				node.children = map[string]*flameNode{}
			}
			if node.children[name] == nil {
				node.children[name] = new(flameNode)
			}
			node = node.children[name]
			node.total += s.Time
		}
		node.self += s.Time
	}
	var walk func(name string, node *flameNode, depth int64, least time.Duration)
	walk = func(name string, node *flameNode, depth int64, least time.Duration) {
		if node.total < least {
			return
		}
		rows = append(rows, []int64{depth, d.text(name), int64(node.total), int64(node.self)})
		for _, name := range slices.SortedFunc(maps.Keys(node.children), func(a, b string) int {
			return cmp.Or(cmp.Compare(node.children[b].total, node.children[a].total), cmp.Compare(a, b))
		}) {
			walk(name, node.children[name], depth+1, least)
		}
	}
	for least := max(root.total/minFlameShare, 1); ; least *= 2 {
		rows = nil
		walk("all", root, 0, least)
		if len(rows) <= maxFlameNodes {
			return rows
		}
	}
}
