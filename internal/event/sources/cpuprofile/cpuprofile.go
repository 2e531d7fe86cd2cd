// Package cpuprofile turns Go's CPU profile into events. Importing it defines profile.cpu. It is
// apart from package sources because it links pprof's parser.
package cpuprofile

import (
	"bytes"
	"log/slog"
	"math"
	"runtime/pprof"
	"time"

	"github.com/google/pprof/profile"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// Go's profiler gives samples no times, so it is run in windows, which are their times.
func init() {
	catalog.Periodic(catalog.CPU.Name, event.Wait, event.Setting{Period: time.Second, Stack: true, OptIn: true}, func() catalog.Source[catalog.CPUFields] {
		p := new(cpuProfiler)
		label.Naming.Add(1)
		p.names = workerNames()
		p.start()
		return p.sample
	})
}

const profilerBusy = "another CPU profile is being taken, and a process can have only one"

type cpuProfiler struct {
	data   *bytes.Buffer // nil while the profiler is someone else's
	began  clock.Ticks
	names  map[uint64]string // of the workers whose labels were made before they had to be named
	warned bool
}

func workerNames() map[uint64]string {
	names := map[uint64]string{}
	for _, w := range stats.Read(math.MaxInt16).Workers {
		names[w.ID] = w.Name
	}
	return names
}

func (p *cpuProfiler) start() {
	p.data, p.began = new(bytes.Buffer), clock.Now()
	if pprof.StartCPUProfile(p.data) == nil {
		p.warned = false
		return
	}
	p.data = nil
	if !p.warned {
		p.warned = true
		slog.Warn("fermata: profile.cpu gives way until the profiler is free: " + profilerBusy)
	}
}

func (p *cpuProfiler) sample(emit catalog.Emit[catalog.CPUFields], last bool) {
	window := *p
	if window.data != nil {
		pprof.StopCPUProfile()
	}
	end := clock.Now()
	if last {
		label.Naming.Add(-1)
	} else {
		p.start()
	}
	if window.data == nil {
		emit(window.began, end, nil, catalog.CPUFields{Error: profilerBusy})
		return
	}
	parsed, err := profile.Parse(window.data)
	if err != nil {
		emit(window.began, end, nil, catalog.CPUFields{Error: err.Error()})
		return
	}
	for _, s := range parsed.Sample {
		pcs := make([]uintptr, len(s.Location))
		for i, location := range s.Location {
			pcs[i] = uintptr(location.Address) + 1 // pprof has moved each back into its instruction
		}
		fields := catalog.CPUFields{Time: time.Duration(s.Value[len(s.Value)-1])}
		fields.WorkerID, fields.Worker, fields.Labels = label.Describe(s.Label)
		if fields.Worker == "" {
			fields.Worker = window.names[fields.WorkerID]
		}
		emit(window.began, end, stack.FromAddresses(pcs, stack.TrimNothing), fields)
	}
}
