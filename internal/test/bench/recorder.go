package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	rtrace "runtime/trace"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	xtrace "golang.org/x/exp/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/safepoint"
)

type query struct{ Table, Statement string }

var twoStrings = events.Define[query]("bench.strings")

const table, statement = "accounts", "SELECT balance FROM accounts WHERE id = ?"

func recorded(text string, run trial) trial {
	return func() []float64 {
		rec := must(recording.Start(recording.WithSettings(settings(text))))
		samples := run()
		check(rec.Close(bg))
		if rec.Stats().Dropped != 0 {
			panic("the recorder dropped events")
		}
		return samples
	}
}

// deep runs loop on a new goroutine, with about 16 frames below the event.
func deep(loop func(int)) func(int) {
	var descend func(depth, n int)
	descend = func(depth, n int) {
		if depth == 0 {
			loop(n)
		} else {
			descend(depth-1, n)
		}
	}
	return on(1, func(n int) { descend(10, n) })
}

// inSpan times loop with the context of a live SDK span.
func inSpan(loop func(context.Context, trace.Tracer, int)) trial {
	return withSDK(func(provider trace.TracerProvider) trial {
		return perCall(func(n int) {
			ctx, parent := provider.Tracer("bench").Start(bg, "request")
			defer parent.End()
			loop(ctx, provider.Tracer("bench"), n)
		})
	})
}

// stream records batches into a new directory, no faster than they are written.
func stream(name, text string, batches int, batch func()) (dir string) {
	dir = filepath.Join(scratch(), name)
	check(os.RemoveAll(dir))
	rec := must(recording.Start(recording.WithSettings(settings(text)), recording.WithDir(dir), recording.WithDirLimit(64<<30)))
	for range batches {
		batch()
		for s := rec.Stats(); s.Recorded-s.Streamed-s.Unstreamed > 300_000; s = rec.Stats() {
			time.Sleep(time.Millisecond)
		}
	}
	check(rec.Close(bg))
	if rec.Stats().Unstreamed != 0 {
		panic(fmt.Sprintf("%s lost events: %+v", name, rec.Stats()))
	}
	return dir
}

const fileEvents = 1_000_000

var threeFile = sync.OnceValue(func() string {
	return must(filepath.Glob(stream("three", "bench.three", 10, func() { threeEvents(fileEvents / 10) }) + "/*"))[0]
})

var jfrFile = sync.OnceValue(func() []float64 { return java(fmt.Sprint("Events file ", fileEvents))() })

// serviceRecording has so many thousand events: requests, and a stop for each thousand.
func serviceRecording(thousands int) func() string {
	return sync.OnceValue(func() string {
		s := safepoint.New()
		request := uint64(0)
		return stream(fmt.Sprint("service", thousands), "default, worker.block:threshold=0, profile.wall:period=1ms", (thousands+99)/100, func() {
			for range min(thousands, 100) {
				for range 249 {
					request++
					ctx := trace.ContextWithSpanContext(bg, trace.NewSpanContext(trace.SpanContextConfig{
						TraceID: trace.TraceID{1, byte(request), byte(request >> 8), byte(request >> 16), byte(request >> 24)}, SpanID: trace.SpanID{1},
					}))
					check(s.Run(ctx, fmt.Sprint("handler-", request%8), func(w *worker) error {
						span := twoStrings.Begin()
						w.Blocking("database", func() {})
						threeEvents(2)
						span.End(w.Context(), query{table, statement})
						return nil
					}))
				}
				timeToStop(s)
			}
		})
	})
}

var tenMillion, hundredMillion = serviceRecording(10_000), serviceRecording(100_000)

var fermataCommand = sync.OnceValue(func() string {
	path := filepath.Join(scratch(), "fermata")
	command("go", "-C", "../../..", "build", "-o", path, "./cmd/fermata")
	return path
})

// timeCommand returns a command's time and its peak memory in MiB. Its output is discarded.
func timeCommand(name string, args ...string) (ns, mebibytes float64) {
	cmd := exec.CommandContext(bg, name, args...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	check(cmd.Start())
	done := make(chan struct{})
	var wg sync.WaitGroup
	// The kernel's figure at exit includes the memory of the process that it was forked from.
	wg.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ; {
			if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)); err == nil && bytes.Contains(status, []byte("VmHWM")) {
				mebibytes = numbers(`VmHWM:\s+(\d+)`, string(status))[0] / 1024
			}
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	check(cmd.Wait())
	ns = since(start)
	close(done)
	wg.Wait()
	return ns, mebibytes
}

// commandRows times a subcommand on 100 million events, beside a tenth as many.
func commandRows(memoryLimit float64, args ...string) []row {
	run := func(dir func() string, perEvent float64, memory bool) trial {
		return func() []float64 {
			ns, peak := timeCommand(fermataCommand(), append(args, dir())...)
			if memory {
				return one(peak)
			}
			return one(ns / perEvent)
		}
	}
	name := "fermata " + args[0] + " on 100 million events"
	return []row{
		{name: name + ", time per event", unit: "ns", maxRounds: 1, ours: run(hundredMillion, 1e8, false), others: []contender{
			peer("on 10 million", 0.8, run(tenMillion, 1e7, false)),
			{name: "reading 10 million", floor: true, target: 1.0 / 3, run: func() []float64 { return readRate(must(filepath.Glob(tenMillion() + "/*"))...) }},
		}},
		{name: name + ", peak memory", unit: "MiB", maxRounds: 1, ours: run(hundredMillion, 0, true), others: []contender{
			peer("on 10 million", 0, run(tenMillion, 0, true)), peer("the limit", 1, limit(memoryLimit)),
		}},
	}
}

func readRate(paths ...string) []float64 {
	start, n := time.Now(), 0
	for _, path := range paths {
		for _, err := range recording.Read(bytes.NewReader(must(os.ReadFile(path)))) {
			check(err)
			n++
		}
	}
	return one(since(start) / float64(n))
}

func goTraceReadRate() []float64 {
	var file bytes.Buffer
	check(rtrace.Start(&file))
	regionLoop(fileEvents / 2)
	rtrace.Stop()
	start, reader := time.Now(), must(xtrace.NewReader(bufio.NewReader(&file)))
	for n := 0; ; n++ {
		_, err := reader.ReadEvent()
		if errors.Is(err, io.EOF) {
			return one(since(start) / float64(n))
		}
		check(err)
	}
}

func recorderRows() []row {
	sustained := func(name string, goroutines int) row {
		return row{name: "Event into the recorder, on " + name, unit: "ns", ours: recorded("bench.three", perCall(on(goroutines, threeEvents))), others: []contender{
			peer("JFR", 2.5, java("Events plain "+strconv.Itoa(goroutines))), floor("two clock reads", perCall(on(goroutines, clockLoop))),
		}}
	}
	rows := []row{
		sustained("one core", 1), sustained("all cores", cores()),
		{name: "Event under its threshold", unit: "ns", ours: recorded("bench.three:threshold=1s", perCall(threeEvents)), others: []contender{
			peer("JFR", 2, java("Events threshold 1")), twoClockReads,
		}},
		{name: "Event with a 16-frame stack", unit: "ns", ours: recorded("bench.three:stack", perCall(deep(threeEvents))), others: []contender{
			peer("JFR", 10, java("Events stack 1")), peer("runtime/trace region", 2, traced(perCall(deep(regionLoop)))), twoClockReads,
		}},
		{name: "Event with two strings, in a live span", unit: "ns", ours: recorded("bench.strings", inSpan(func(ctx context.Context, _ trace.Tracer, n int) {
			for range n {
				twoStrings.Begin().End(ctx, query{table, statement})
			}
		})), others: []contender{peer("OpenTelemetry SDK span", 15, inSpan(func(ctx context.Context, tracer trace.Tracer, n int) {
			for range n {
				_, span := tracer.Start(ctx, "bench.strings")
				span.SetAttributes(attribute.String("table", table), attribute.String("statement", statement))
				span.End()
			}
		})), twoClockReads}},
		{name: "Event streamed to disk, at the fastest rate that loses none", unit: "ns", ours: func() []float64 {
			start := time.Now()
			stream("rate", "bench.three", 100, func() { threeEvents(100_000) })
			return one(since(start) / 1e7)
		}},
		{name: "Bytes on disk per three-integer event", unit: "B", maxRounds: 1, ours: func() []float64 {
			return one(float64(must(os.Stat(threeFile())).Size()) / fileEvents)
		}, others: []contender{peer("JFR", 2, jfrFile)}},
		{name: "Reading, per event", unit: "ns", ours: func() []float64 { return readRate(threeFile()) }, others: []contender{
			peer("golang.org/x/exp/trace", 3, goTraceReadRate),
		}},
		{name: "fermata print --json, per event", unit: "ns", maxRounds: 1, ours: func() []float64 {
			ns, _ := timeCommand(fermataCommand(), "print", "--json", threeFile())
			return one(ns / fileEvents)
		}, others: []contender{peer("jfr print --json", 3, func() []float64 {
			if jfrFile() == nil {
				return nil
			}
			ns, _ := timeCommand("jfr", "print", "--json", filepath.Join(scratch(), "three.jfr"))
			return one(ns / fileEvents)
		})}},
	}
	return slices.Concat(rows, commandRows(200, "summary"), commandRows(200, "pauses"), commandRows(500, "explain"), commandRows(500, "profile", "--wall"))
}
