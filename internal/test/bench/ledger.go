package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

var ledgerCommand = sync.OnceValue(func() string {
	path := filepath.Join(scratch(), "ledger")
	command("go", "-C", "../../../examples/ledger", "build", "-o", path, ".")
	return path
})

// A ledger is examples/ledger, frozen but for its turns, so that its background work is never charged to another.
type ledger struct {
	*exec.Cmd
	addr string
}

// startLedger returns one that is warm. With Fermata on or off, it exports otelhttp's spans and metrics.
func startLedger(backend string, off bool) *ledger {
	args := []string{"-addr", "127.0.0.1:0", "-data", must(os.MkdirTemp(scratch(), "data"))}
	l := &ledger{Cmd: exec.CommandContext(bg, ledgerCommand(), args...)}
	l.Env, l.Stderr = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + backend, "FERMATA_TOKEN=" + pageToken, "FERMATA_DISABLED=" + strconv.FormatBool(off)}, os.Stderr
	out := bufio.NewReader(must(l.StdoutPipe()))
	check(l.Start())
	l.addr = strings.TrimSpace(strings.TrimPrefix(must(out.ReadString('\n')), "listening on http://"))
	l.turn()
	return l
}

// turn drives it with its own load generator, and returns its requests per second.
func (l *ledger) turn() float64 {
	check(l.Process.Signal(syscall.SIGCONT))
	defer func() { check(l.Process.Signal(syscall.SIGSTOP)) }()
	var result struct {
		PerSecond float64 `json:"per_second"`
	}
	check(json.Unmarshal([]byte(command(ledgerCommand(), "load", "-addr", l.addr, "-duration", "150ms")), &result))
	return result.PerSecond
}

func (l *ledger) stop() {
	check(l.Process.Signal(os.Interrupt))
	check(l.Process.Signal(syscall.SIGCONT))
	check(l.Wait())
}

// ledgerShare is a ledger's throughput, in percent of one with Fermata off. The machine's speed
// drifts by a fifth within seconds, so the two take short turns.
func ledgerShare(off bool) trial {
	return func() []float64 {
		backend := discard()
		defer backend.Close()
		pair := [2]*ledger{startLedger(backend.URL, off), startLedger(backend.URL, true)}
		defer pair[0].stop()
		defer pair[1].stop()
		var sums [2]float64
		for turn := range 48 {
			i := (turn + 1) / 2 % 2 // A B B A, so that neither always comes first
			sums[i] += pair[i].turn()
		}
		return one(100 * sums[0] / sums[1])
	}
}

func ledgerRow() row {
	return row{name: "Ledger throughput with Fermata on, of that with it switched off", unit: "%", more: true, ours: ledgerShare(false), others: []contender{
		peer("the limit", 1, limit(98)), floor("switched off in each", ledgerShare(true)),
	}}
}
