package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/chromedp/chromedp"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/safepoint"
)

// crowdReport is that of ten million events from 10,000 workers, each in a trace of its own, with 100 slow stops.
var crowdReport = sync.OnceValue(func() string {
	s := safepoint.New()
	workers := make([]*worker, 10_000)
	for i := range workers {
		workers[i] = s.Register(fmt.Sprint("connection-", i))
	}
	dir := stream("crowd", "default, worker.block:threshold=0", 100, func() {
		for range 5 {
			for _, w := range workers {
				id := trace.SpanContextConfig{SpanID: trace.SpanID{1}}
				for i := range id.TraceID {
					id.TraceID[i] = byte(rand.Uint32())
				}
				check(w.Enter(trace.ContextWithSpanContext(bg, trace.NewSpanContext(id))))
				span := twoStrings.Begin()
				w.Blocking("read", func() {})
				span.End(w.Context(), query{table, statement})
				w.Leave()
			}
			timeToStop(s)
		}
		check(s.StopTheWorld(bg, "slow", func(context.Context) error { time.Sleep(10 * time.Millisecond); return nil }))
	})
	path := filepath.Join(scratch(), "crowd.html")
	command(fermataCommand(), "report", "-o", path, dir)
	return path
})

// timeToOpen is from navigation until the whole report has been drawn, in a browser that is already running.
func timeToOpen() []float64 {
	browser, err := exec.LookPath("chromium")
	if err != nil {
		return nil
	}
	path := crowdReport()
	ctx, cancel := context.WithTimeout(bg, time.Minute)
	defer cancel()
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(browser), chromedp.Flag("disable-component-update", true))...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()
	check(chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	start := time.Now()
	check(chromedp.Do(ctx, chromedp.Navigate("file://"+path), chromedp.WaitReady(chromedp.CSS("body[data-ready]"))))
	return one(since(start))
}

// vetting times a vet command on the ledger after a change to it, so that only its dependencies are cached.
func vetting(name func() string) trial {
	return func() []float64 {
		file := must(filepath.Abs("../../../examples/ledger/changed.go"))
		changed, overlay := filepath.Join(scratch(), "changed.go"), filepath.Join(scratch(), "overlay.json")
		check(os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, file, changed), 0o600))
		var ns float64
		for range 2 { // the first fills the cache
			check(os.WriteFile(changed, fmt.Appendf(nil, "package main\n\nconst _ = %d\n", rand.Int32()), 0o600))
			ns, _ = timeCommand("env", "-C", filepath.Dir(file), name(), "vet", "-overlay", overlay, "./...")
		}
		return one(ns)
	}
}

// coldVetting times one with an empty cache.
func coldVetting(name func() string) trial {
	return func() []float64 {
		cache := must(os.MkdirTemp(scratch(), "cache"))
		ns, _ := timeCommand("env", "-C", "../../../examples/scripts", "GOCACHE="+cache, name(), "vet", "./...")
		return one(ns)
	}
}

func toolRows() []row {
	goCommand := func() string { return "go" }
	return []row{
		{name: "Size of the report of 10 million events from 10,000 workers", unit: "MB", maxRounds: 1, ours: func() []float64 {
			return one(float64(must(os.Stat(crowdReport())).Size()) / 1e6)
		}, others: []contender{peer("the limit", 1, limit(10))}},
		{name: "Time to open that report", unit: "ns", ours: timeToOpen, others: []contender{peer("the limit", 1, limit(2e9))}},
		{name: "fermata vet, after a change", unit: "ns", ours: vetting(fermataCommand), others: []contender{peer("go vet", 0.5, vetting(goCommand))}},
		{name: "fermata vet, with an empty cache", unit: "ns", maxRounds: 1, ours: coldVetting(fermataCommand), others: []contender{peer("go vet", 0.5, coldVetting(goCommand))}},
	}
}
