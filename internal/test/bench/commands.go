package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/tracing/inspect"
)

// discard is an OTLP receiver that takes anything.
func discard() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
}

// wholeCommand times a run of the command, from the process's start to its end.
func wholeCommand(args ...string) []float64 {
	backend := discard()
	defer backend.Close()
	ns, _ := timeCommand("env", slices.Concat([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + backend.URL, fermataCommand()}, args)...)
	return one(ns)
}

// commandLineRows times each command on a small recording and a large one.
func commandLineRows() (rows []row) {
	small, large := serviceRecording(1), serviceRecording(1000)
	start := floor("fermata --version", func() []float64 { return wholeCommand("--version") })
	for _, line := range []string{
		"summary", "pauses", "print", "print --json", "explain", "profile --wall", "report",
		"export", "export --format pprof --wall", "export --format folded --wall", "export --otlp",
	} {
		on := func(dir func() string) trial {
			return func() []float64 { return wholeCommand(append(strings.Fields(line), dir())...) }
		}
		rows = append(rows, row{name: "Command: " + line + ", on a million events", unit: "ns", maxRounds: 3, ours: on(large), others: []contender{
			peer("on a thousand", 0, on(small)), start,
		}})
	}
	for _, command := range []string{"dump", "settings"} {
		with := func(events int) trial {
			return func() (samples []float64) {
				args := []string{command}
				if command == "dump" {
					dir := must(os.MkdirTemp(scratch(), "dump"))
					args = append(args, "-o", filepath.Join(dir, "dump.fermata"))
				}
				withRecorder(events, func(rec *recording.Recorder) {
					service := httptest.NewServer(inspect.Handler(rec))
					defer service.Close()
					samples = wholeCommand(append(args, service.URL)...)
				})
				return samples
			}
		}
		rows = append(rows, row{name: "Command: " + command + ", of a service with 300,000 events", unit: "ns", ours: with(300_000), others: []contender{
			peer("with 10", 0, with(10)), start,
		}})
	}
	return rows
}
