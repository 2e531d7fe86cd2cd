package meter

import (
	"runtime"
	"sync"
	"weak"
)

// Gauges are sums over the process's synchronizers and runtimes.
type Gauges struct {
	Workers               map[string]int64 // by state
	Queued, Loans, Graces int64
}

type source struct{ add func(*Gauges) }

var sources sync.Map // of *source

// Watch includes p in the gauges for as long as it is reachable. add must not hold on to it.
func Watch[T any](p *T, add func(*T, *Gauges)) {
	ref := weak.Make(p)
	s := &source{func(g *Gauges) {
		if p := ref.Value(); p != nil {
			add(p, g)
		}
	}}
	sources.Store(s, nil)
	runtime.AddCleanup(p, func(s *source) { sources.Delete(s) }, s)
}

// Read returns the gauges now.
func Read() Gauges {
	g := Gauges{Workers: map[string]int64{}}
	for s := range sources.Range {
		s.(*source).add(&g)
	}
	return g
}
