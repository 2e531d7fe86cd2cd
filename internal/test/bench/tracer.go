package main

import (
	"fmt"
	"io"
	"net/http"
	"runtime/trace"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A countingWriter counts the bytes that pass through it.
type countingWriter struct {
	to    io.Writer
	bytes atomic.Int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.to.Write(p)
}

// addTracerRoutes gives the service a request that computes, and a way to count the bytes of its trace.
func addTracerRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /compute/{steps}", func(w http.ResponseWriter, r *http.Request) {
		x := uint64(1)
		for range must(strconv.Atoi(r.PathValue("steps"))) {
			x = step(x)
		}
		fmt.Fprintln(w, x)
	})
	written := &countingWriter{to: io.Discard}
	mux.HandleFunc("GET /trace/start", func(http.ResponseWriter, *http.Request) { check(trace.Start(written)) })
	mux.HandleFunc("GET /trace/stop", func(w http.ResponseWriter, _ *http.Request) {
		trace.Stop()
		fmt.Fprint(w, written.bytes.Swap(0))
	})
}

// stepTime is the processor time of one step on this machine.
var stepTime = sync.OnceValue(func() float64 {
	const steps = 1 << 20
	before, x := processorTime(), uint64(1)
	for range steps {
		x = step(x)
	}
	return (processorTime() - before) / steps
})

// compute sends about a twentieth of a second's worth of requests that each compute for so long. It returns their number.
func (s *service) compute(work time.Duration) int {
	const servingTime = 50 * time.Microsecond
	path, each := fmt.Sprint("/compute/", int(float64(work)/stepTime())), int(50*time.Millisecond/(work+servingTime))/serviceClients
	on(serviceClients, func(n int) {
		for range n {
			s.get(path, nil)
		}
	})(each)
	return each * serviceClients
}

// tracerTimes returns a request's processor time in a service with Go's tracer on, and in one with it off.
// The machine's speed drifts, so the two take short turns. The times include what each does between its turns.
func tracerTimes(work time.Duration) (times [2]float64) {
	pair := [2]*service{launchService(withOnePercent), launchService(withOnePercent, "FERMATA_GO_TRACE=false")}
	var requests [2]int
	for i, s := range pair {
		defer s.stop()
		s.compute(work)
		times[i] = -s.processorTime()
	}
	for turn := range 48 {
		i := (turn + 1) / 2 % 2 // A B B A, so that neither always comes first
		requests[i] += pair[i].compute(work)
	}
	for i, s := range pair {
		times[i] = (times[i] + s.processorTime()) / float64(requests[i])
	}
	return times
}

func traceBytes(work time.Duration) trial {
	return func() []float64 {
		s, requests := launchService(withOnePercent), 0
		defer s.stop()
		s.compute(work)
		s.get("/trace/start", nil)
		for range 20 {
			requests += s.compute(work)
		}
		return one(must(strconv.ParseFloat(s.get("/trace/stop", nil), 64)) / float64(requests))
	}
}

func tracerRows() (rows []row) {
	for _, work := range []time.Duration{50 * time.Microsecond, 200 * time.Microsecond, time.Millisecond} {
		name, times := fmt.Sprintf("Go's trace: tracer on, %v of work: ", work), sync.OnceValue(func() [2]float64 { return tracerTimes(work) })
		rows = append(rows,
			row{name: name + "a request's processor time", unit: "ns", maxRounds: 1, ours: func() []float64 { return one(times()[0]) }, others: []contender{
				floor("with the tracer off", func() []float64 { return one(times()[1]) }),
			}},
			row{name: name + "a request's trace", unit: "B", maxRounds: 1, ours: traceBytes(work)},
		)
	}
	return rows
}
