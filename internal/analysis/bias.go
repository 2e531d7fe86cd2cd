package analysis

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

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
			return !slices.ContainsFunc(s.Stack.Frames, func(f stack.Frame) bool { return f.Function == g.function })
		})
		if rows := tabulate(under, true).Rows; len(rows) > 0 {
			gaps[i].Hottest = rows[0].Name
		}
	}
	return gaps
}
