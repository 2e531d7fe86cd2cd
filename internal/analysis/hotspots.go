package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/stack"
)

// Biased labels wall-clock samples wherever they are shown.
const Biased = "Wall samples are biased: a running worker is seen only at its next safe point, so its time goes to the line with the poll."

// A Profile is time by function or by line.
type Profile struct {
	View  View          `json:"view"`
	Total time.Duration `json:"total_ns"`
	Notes []string      `json:"notes"`
	Rows  []ProfileRow  `json:"rows"` // the most self time first
}

// A ProfileRow is one function or line.
type ProfileRow struct {
	Name  string        `json:"name"`
	Self  time.Duration `json:"self_ns"`
	Total time.Duration `json:"total_ns"`
}

func frameName(f runtime.Frame, byLine bool) string {
	if byLine && f.File != "" {
		return fmt.Sprintf("%s %s:%d", stack.ShortName(f.Function), path.Base(f.File), f.Line)
	}
	return stack.ShortName(f.Function)
}

// Notes returns what a reader of the view must know.
func (s Samples) Notes(view View) []string {
	notes := []string{}
	if view == Wall {
		notes = append(notes, Biased)
	}
	if view == CPU {
		for _, why := range s.Missing {
			notes = append(notes, "Some CPU samples are missing: "+why+".")
		}
	}
	if len(s.Views[view]) == 0 && s.filtered[view] && len(s.Missing) == 0 {
		notes = append(notes, "No "+string(view)+" sample passes the filters.")
	} else if !s.filtered[view] {
		notes = append(notes, map[View]string{
			CPU:        "There are no CPU samples. Record with the preset profile, or with profile.cpu.",
			Wall:       "There are no wall samples. Record with the preset profile, or with profile.wall.",
			Stragglers: "No worker was late for a stop.",
		}[view])
	}
	return notes
}

// Profile adds up one view, and keeps the first limit rows.
func (s Samples) Profile(view View, byLine bool, limit int) Profile {
	p := tabulate(s.Views[view], byLine)
	p.View, p.Notes, p.Rows = view, s.Notes(view), p.Rows[:min(len(p.Rows), limit)]
	return p
}

func tabulate(samples []*Sample, byLine bool) Profile {
	p := Profile{Rows: []ProfileRow{}}
	byStack := map[*Stack]time.Duration{}
	for _, s := range samples {
		p.Total += s.Time
		byStack[s.Stack] += s.Time
	}
	rows, counted := map[string]ProfileRow{}, map[string]*Stack{}
	for s, d := range byStack {
		for depth, f := range s.Frames {
			name := frameName(f, byLine)
			row := rows[name]
			if row.Name = name; depth == 0 {
				row.Self += d
			}
			if counted[name] != s { // once, however it recurses
				counted[name], row.Total = s, row.Total+d
			}
			rows[name] = row
		}
	}
	p.Rows = slices.AppendSeq(p.Rows, maps.Values(rows))
	slices.SortFunc(p.Rows, func(a, b ProfileRow) int {
		return cmp.Or(cmp.Compare(b.Self, a.Self), cmp.Compare(b.Total, a.Total), cmp.Compare(a.Name, b.Name))
	})
	return p
}

// Bias sets the two samplers side by side, for running workers.
type Bias struct {
	Notes []string  `json:"notes"`
	Rows  []BiasRow `json:"rows"`
	Gaps  []Gap     `json:"gaps"` // the longest first
}

// A BiasRow is one function's or line's share of self time, by each sampler.
type BiasRow struct {
	Name string  `json:"name"`
	CPU  float64 `json:"cpu_percent"`
	Wall float64 `json:"wall_percent"`
}

// A Gap is the code before one safe point, as timed by the samples that waited for it.
type Gap struct {
	Poll    string        `json:"poll"`
	Samples int64         `json:"samples"`
	Mean    time.Duration `json:"mean_wait_ns"`
	Worst   time.Duration `json:"worst_wait_ns"`
	Hottest string        `json:"hottest,omitempty"` // the line with most CPU time under the function that polls

	function string
}

// Bias compares the views, and keeps the first limit rows of each table.
func (s Samples) Bias(byLine bool, limit int) Bias {
	keep := func(view View, ok func(*Sample) bool) []*Sample {
		return slices.DeleteFunc(slices.Clone(s.Views[view]), func(s *Sample) bool { return !ok(s) })
	}
	cpu := keep(CPU, func(s *Sample) bool { return s.Worker != "" })
	wall := keep(Wall, func(s *Sample) bool { return s.State == "runnable" })

	rows := map[string]*BiasRow{}
	share := func(samples []*Sample, field func(*BiasRow) *float64) {
		p := tabulate(samples, byLine)
		for _, row := range p.Rows {
			if row.Self > 0 {
				*field(entry(rows, row.Name, maxSamples, func(name string) *BiasRow { return &BiasRow{Name: name} })) += 100 * float64(row.Self) / float64(p.Total)
			}
		}
	}
	share(cpu, func(r *BiasRow) *float64 { return &r.CPU })
	share(wall, func(r *BiasRow) *float64 { return &r.Wall })
	b := Bias{Notes: append(s.Notes(Wall), s.Notes(CPU)...), Rows: []BiasRow{}, Gaps: findGaps(wall, cpu, limit)}
	for row := range maps.Values(rows) {
		b.Rows = append(b.Rows, *row)
	}
	slices.SortFunc(b.Rows, func(a, b BiasRow) int {
		return cmp.Or(cmp.Compare(max(b.CPU, b.Wall), max(a.CPU, a.Wall)), cmp.Compare(a.Name, b.Name))
	})
	b.Rows = b.Rows[:min(len(b.Rows), limit)]
	return b
}

func findGaps(wall, cpu []*Sample, limit int) []Gap {
	byPoll := map[string]*Gap{}
	for _, s := range wall {
		poll := s.Stack.Frames[0]
		g := entry(byPoll, frameName(poll, true), maxSamples, func(name string) *Gap { return &Gap{Poll: name, function: poll.Function} })
		g.Samples, g.Mean, g.Worst = g.Samples+s.Count, g.Mean+s.Waited, max(g.Worst, s.Worst)
	}
	gaps := []Gap{}
	for g := range maps.Values(byPoll) {
		g.Mean /= time.Duration(g.Samples)
		gaps = append(gaps, *g)
	}
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Or(cmp.Compare(b.Mean, a.Mean), cmp.Compare(a.Poll, b.Poll)) })
	gaps = gaps[:min(len(gaps), limit)]
	for i, g := range gaps {
		under := slices.DeleteFunc(slices.Clone(cpu), func(s *Sample) bool {
			return !slices.ContainsFunc(s.Stack.Frames, func(f runtime.Frame) bool { return f.Function == g.function })
		})
		if rows := tabulate(under, true).Rows; len(rows) > 0 {
			gaps[i].Hottest = rows[0].Name
		}
	}
	return gaps
}
