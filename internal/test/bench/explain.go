package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/trace"
	"strings"
	"sync"
	"time"

	exptrace "golang.org/x/exp/trace"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
)

func init() { children["tasks"] = writeTaskTrace }

// writeTaskTrace traces a service until the file has so many bytes. Its clients call it with no network, which
// would take minutes to make as much. Each request is a task, with a task for each of its calls of a pool of
// workers. Those share a lock, which a refresh keeps for 50 ms in each half second.
func writeTaskTrace(args []string) {
	file, size := must(os.Create(args[0])), int64(numbers(`(\d+)`, args[1])[0])
	written := &countingWriter{to: file}
	check(trace.Start(written))
	var table sync.RWMutex
	calls := make(chan chan uint64)
	for range 4 {
		go func() {
			for answer := range calls {
				table.RLock()
				x := step(1)
				table.RUnlock()
				answer <- x
			}
		}()
	}
	go func() {
		for range time.Tick(500 * time.Millisecond) {
			table.Lock()
			time.Sleep(50 * time.Millisecond)
			table.Unlock()
		}
	}()
	on(32, func(int) {
		for answer := make(chan uint64); written.bytes.Load() < size; {
			ctx, request := trace.NewTask(bg, "request")
			for range spansPerRequest - 1 {
				_, call := trace.NewTask(ctx, "lookup")
				calls <- answer
				<-answer
				call.End()
			}
			request.End()
		}
	})(0)
	trace.Stop()
	check(file.Close())
}

func taskTrace(megabytes int) func() string {
	return sync.OnceValue(func() string {
		path := filepath.Join(scratch(), fmt.Sprint(megabytes, "MB.trace"))
		command(must(os.Executable()), "tasks", path, fmt.Sprint(megabytes*1e6))
		return path
	})
}

// readGoTrace reads every event, and does nothing with it.
func readGoTrace(in io.Reader) {
	reader := must(exptrace.NewReader(in))
	for {
		_, err := reader.ReadEvent()
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
	}
}

// A usage is what one run of a command took.
type usage struct{ ns, mebibytes float64 }

func explainUsage(path func() string) func() usage {
	return sync.OnceValue(func() usage {
		ns, mebibytes := timeCommand(fermataCommand(), "explain", path())
		return usage{ns, mebibytes}
	})
}

// goToolUsage runs go tool trace until it has served the page of the slow requests' tasks.
func goToolUsage(path string) usage {
	ctx, cancel := context.WithTimeout(bg, 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, strings.TrimSpace(command("go", "tool", "-n", "trace")), "-http=127.0.0.1:0", path)
	cmd.Env = []string{"BROWSER=" + must(exec.LookPath("true"))} // so that it opens none
	log := bufio.NewReader(must(cmd.StderrPipe()))
	start := time.Now()
	check(cmd.Start())
	defer func() {
		cancel()
		_ = cmd.Wait() // it serves until it is killed
	}()
	viewer, listening := &service{client: http.DefaultClient}, regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	for viewer.url == "" {
		viewer.url = listening.FindString(must(log.ReadString('\n')))
	}
	if page := viewer.get("/usertask?type=request&latmin=45ms", nil); !strings.Contains(page, "task end") {
		panic("go tool trace showed no task")
	}
	ns, status := since(start), must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))
	return usage{ns, numbers(`VmHWM:\s+(\d+)`, string(status))[0] / 1024}
}

// askedTrace is that of the slow request in the middle of minuteRecording.
var askedTrace = fmt.Sprintf("%032x", 30)

// minuteRecording is the directory of a service that has had one slow request a second, among about 2,000 others.
var minuteRecording = sync.OnceValue(func() string {
	dir := filepath.Join(scratch(), "minute")
	s := launchService(withOnePercent, "FERMATA_DIR="+dir)
	defer s.stop()
	seconds := time.Tick(time.Second)
	for second := 1; second <= 60; second++ {
		on(serviceClients, func(n int) {
			for range n {
				s.get("/items/42", nil)
			}
		})(turnRequests / serviceClients)
		s.get(slowPath, http.Header{"Traceparent": {fmt.Sprintf("00-%032x-0000000000000001-00", second)}})
		<-seconds
	}
	return dir
})

func explainOne() []float64 {
	name, dir := fermataCommand(), minuteRecording()
	var answer string
	ns := timed(func() { answer = command(name, "explain", "--json", "--trace", askedTrace, dir) })
	if !strings.Contains(answer, `"go_trace": true`) {
		panic("the request was not explained from Go's trace: " + answer)
	}
	return one(ns)
}

func readWholeRecording() []float64 {
	dir := minuteRecording()
	src := must(source.Path(dir))
	defer src.Close()
	stretches := must(analysis.FindStretches(bg, src, analysis.Window{}, analysis.TraceID{}))
	return one(timed(func() {
		readRate(must(filepath.Glob(dir + "/*.fermata"))...)
		for _, stretch := range stretches {
			readGoTrace(stretch.Reader())
		}
	}))
}

func explainRows() []row {
	const name = "Go's trace: explain "
	small, large := taskTrace(100), taskTrace(300)
	ours, onLarge, goTool := explainUsage(small), explainUsage(large), sync.OnceValue(func() usage { return goToolUsage(small()) })
	timeOf := func(u func() usage) trial { return func() []float64 { return one(u().ns) } }
	memoryOf := func(u func() usage) trial { return func() []float64 { return one(u().mebibytes) } }
	perMegabyte := func(u func() usage, path func() string) trial {
		return func() []float64 { return one(u().ns / float64(must(os.Stat(path())).Size()) * 1e6) }
	}
	bareRead := func() []float64 {
		file := must(os.Open(small()))
		defer file.Close()
		return one(timed(func() { readGoTrace(file) }))
	}
	return []row{
		{name: name + "on 100 MB, time", unit: "ns", maxRounds: 1, ours: timeOf(ours), others: []contender{
			peer("go tool trace, until it shows a task", 2, timeOf(goTool)), {name: "a bare read by x/exp/trace", floor: true, target: 1 / 1.3, run: bareRead},
		}},
		{name: name + "on 100 MB, peak memory", unit: "MiB", maxRounds: 1, ours: memoryOf(ours), others: []contender{peer("go tool trace", 4, memoryOf(goTool))}},
		{name: name + "on 300 MB, time per MB", unit: "ns", maxRounds: 1, ours: perMegabyte(onLarge, large), others: []contender{peer("on 100 MB", 0.8, perMegabyte(ours, small))}},
		{name: name + "on 300 MB, peak memory", unit: "MiB", maxRounds: 1, ours: memoryOf(onLarge), others: []contender{peer("on 100 MB", 0, memoryOf(ours))}},
		{name: name + "--trace in a minute's recording", unit: "ns", maxRounds: 3, ours: explainOne, others: []contender{peer("reading it all", 10, readWholeRecording)}},
	}
}
