package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// Biased labels wall-clock samples wherever they are shown.
const Biased = "Wall samples are biased: a running worker is seen only at its next safe point, so its time goes to the line with the poll."

// A Profile is time by function or by line.
type Profile struct {
	View  View          `json:"view"`
	Total time.Duration `json:"total_ns"`
	Notes []string      `json:"notes"`
	Rows  []ProfileRow  `json:"rows"` // the most self time first, or the most total time
}

// A ProfileRow is one function or line.
type ProfileRow struct {
	Name  string        `json:"name"`
	Self  time.Duration `json:"self_ns"`
	Total time.Duration `json:"total_ns"`
}

func frameName(f stack.Frame, byLine bool) string {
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
			Path:       "Go's trace has none of those requests; fermata explain says why.",
		}[view])
	}
	return append(notes, s.merged[view].notes()...)
}

// Profile adds up one view, and keeps the first limit rows.
func (s Samples) Profile(view View, byLine, byTotal bool, limit int) Profile {
	p := tabulate(s.Views[view], byLine)
	if byTotal {
		slices.SortStableFunc(p.Rows, func(a, b ProfileRow) int { return cmp.Compare(b.Total, a.Total) })
	}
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
			row.Name = name
			if depth == 0 {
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
