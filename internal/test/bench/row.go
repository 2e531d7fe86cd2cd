package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
)

// A row is one job that several contenders do.
type row struct {
	name      string
	unit      string // "ns" is scaled for reading
	more      bool   // more is better
	tails     bool   // show p99 and p99.9 too
	maxRounds int    // for a slow row
	ours      trial
	others    []contender
}

// A trial returns samples, or none if it cannot run here.
type trial func() []float64

type contender struct {
	name   string
	run    trial
	target float64 // how many times better ours must be at the median; 0 is no target
	tail   bool    // and at p99
	floor  bool
}

func peer(name string, target float64, run trial) contender {
	return contender{name: name, target: target, run: run}
}

func floor(name string, run trial) contender { return contender{name: name, run: run, floor: true} }

type result struct {
	Row     string       `json:"row"`
	Stat    string       `json:"stat"`
	Unit    string       `json:"unit"`
	Ours    float64      `json:"ours"`
	Samples int          `json:"samples"`
	Others  []comparison `json:"others"`
}

type comparison struct {
	Name    string  `json:"name"`
	Floor   bool    `json:"floor,omitempty"`
	Skipped bool    `json:"skipped,omitempty"`
	Value   float64 `json:"value"`
	Ratio   float64 `json:"ratio"` // above 1, ours is better
	Target  float64 `json:"target,omitempty"`
}

func (r row) measure(rounds int) (results []result) {
	trials := []trial{r.ours}
	for _, c := range r.others {
		trials = append(trials, c.run)
	}
	if r.maxRounds > 0 {
		rounds = min(rounds, r.maxRounds)
	}
	samples := make([][]float64, len(trials))
	for round := range rounds {
		for turn := range trials {
			i := (round + turn) % len(trials)
			runtime.GC()
			samples[i] = append(samples[i], trials[i]()...)
		}
	}
	if len(samples[0]) == 0 {
		return []result{{Row: r.name, Stat: "skipped", Unit: r.unit}}
	}
	results = append(results, r.summarize(samples, "median", 0.5))
	if r.tails {
		results = append(results, r.summarize(samples, "p99", 0.99), r.summarize(samples, "p99.9", 0.999))
	}
	return results
}

func (r row) summarize(samples [][]float64, stat string, q float64) result {
	res := result{Row: r.name, Stat: stat, Unit: r.unit, Ours: quantile(samples[0], q), Samples: len(samples[0])}
	for i, c := range r.others {
		other := comparison{Name: c.name, Floor: c.floor, Skipped: len(samples[i+1]) == 0}
		if !other.Skipped {
			other.Value = quantile(samples[i+1], q)
			over, under := other.Value, res.Ours
			if r.more {
				over, under = under, over
			}
			if under > 0 {
				other.Ratio = over / under
			}
		}
		if q == 0.5 || q == 0.99 && c.tail {
			other.Target = c.target
		}
		res.Others = append(res.Others, other)
	}
	return res
}

func quantile(samples []float64, q float64) float64 {
	slices.Sort(samples)
	return samples[max(int(math.Ceil(q*float64(len(samples))))-1, 0)]
}

func (r result) String() string {
	if r.Samples == 0 {
		return fmt.Sprintf("%-72s %12s\n", r.Row, r.Stat)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%-72s %12s\n", r.Row+", "+r.Stat, format(r.Ours, r.Unit))
	for _, c := range r.Others {
		name := c.Name
		if c.Floor {
			name = "floor: " + name
		}
		if c.Skipped {
			fmt.Fprintf(&b, "    %-68s %12s\n", name, "skipped")
			continue
		}
		fmt.Fprintf(&b, "    %-68s %12s %9.2fx", name, format(c.Value, r.Unit), c.Ratio)
		if c.Target > 0 {
			fmt.Fprintf(&b, "  target %.3gx: %s", c.Target, map[bool]string{true: "met", false: "MISSED"}[c.Ratio >= c.Target])
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func format(v float64, unit string) string {
	if unit == "ns" {
		for _, larger := range []string{"µs", "ms", "s"} {
			if v >= 1000 {
				v, unit = v/1000, larger
			}
		}
	}
	if v >= 1000 {
		return fmt.Sprintf("%.0f %s", v, unit)
	}
	return fmt.Sprintf("%.3g %s", v, unit)
}
