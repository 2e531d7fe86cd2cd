//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
)

// patience ends a wait that would be endless. No test that passes comes near it.
const patience = 2 * time.Minute

var binaries string

func TestMain(m *testing.M) {
	var err error
	binaries, err = os.MkdirTemp("", "fermata-e2e")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// A program returns the path of a binary, which it builds the first time.
type program func() (string, error)

var (
	fermataProgram   = build("fermata", "../../../cmd/fermata")
	ledgerProgram    = build("ledger", "../../../examples/ledger")
	collectorProgram = build("otelcol", "otelcol")
)

func build(name, dir string) program {
	return sync.OnceValues(func() (string, error) {
		path := filepath.Join(binaries, name)
		if out, err := exec.Command("go", "-C", dir, "build", "-ldflags=-w", "-o", path, ".").CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return path, nil
	})
}

// A process is a running program. It is killed when its test ends.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr testutil.Buffer
	exited         chan struct{}
	err            error // set before exited is closed
}

// start gives the program no environment but env and a temporary place for tokens, so that no
// backend, proxy or token of the developer's takes part.
func (p program) start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	path, err := p()
	require.NoError(t, err)
	proc := &process{cmd: exec.CommandContext(t.Context(), path, args...), exited: make(chan struct{})}
	proc.cmd.Env = append([]string{"FERMATA_TOKEN_DIR=" + binaries}, env...)
	proc.cmd.Stdout, proc.cmd.Stderr = &proc.stdout, &proc.stderr
	require.NoError(t, proc.cmd.Start())
	go func() {
		proc.err = proc.cmd.Wait()
		close(proc.exited)
	}()
	t.Cleanup(func() {
		<-proc.exited
		if t.Failed() && proc.stderr.String() != "" {
			t.Logf("%s wrote:\n%.4000s", filepath.Base(path), &proc.stderr)
		}
	})
	return proc
}

// run returns the output of a program that must succeed.
func (p program) run(t *testing.T, env []string, args ...string) string {
	t.Helper()
	proc := p.start(t, env, args...)
	require.NoError(t, proc.wait(t))
	return proc.stdout.String()
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) wait(t *testing.T) error {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		t.Fatalf("%v did not exit", p.cmd)
	}
	return p.err
}

func (p *process) signal(t *testing.T, s syscall.Signal) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(s))
}

// await calls done until it is true. Unlike require.Eventually it stays on the test's
// goroutine, so done may fail the test.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		require.Less(t, time.Since(start), patience, "waiting for %s", what)
	}
}

// request returns the body of an answer that must be 200 OK.
func request(t *testing.T, method, url string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, method, url, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s %s: %s", method, url, body)
	return body
}

// A ledger is a running examples/ledger.
type ledger struct {
	*process
	url         string
	sent, moved int // transfers, by drive
}

// progress is what the ledger's checkpoint holds.
type progress struct{ Checkpoint, Transfers int }

var listening = regexp.MustCompile(`listening on (\S+)\n`)

// startLedger starts one on a free port and with no past. Flags override its defaults.
func startLedger(t *testing.T, env []string, flags ...string) *ledger {
	t.Helper()
	defaults := []string{"-addr", "127.0.0.1:0", "-data", t.TempDir(), "-checkpoint-timeout", "1m", "-shutdown-timeout", "1m"}
	l := &ledger{process: ledgerProgram.start(t, env, slices.Concat(defaults, flags)...)}
	await(t, "the ledger to listen", func() bool {
		require.True(t, l.running(), "the ledger exited")
		return listening.MatchString(l.stdout.String())
	})
	l.url = listening.FindStringSubmatch(l.stdout.String())[1]
	return l
}

// drive sends so many transfers, each of which must be answered.
func (l *ledger) drive(t *testing.T, transfers int) {
	t.Helper()
	out := ledgerProgram.run(t, nil, "load", "-addr", strings.TrimPrefix(l.url, "http://"), "-requests", fmt.Sprint(transfers), "-duration", patience.String())
	var result struct{ Moved, Refused int }
	require.NoError(t, json.Unmarshal([]byte(out), &result))
	require.Equal(t, transfers, result.Moved+result.Refused)
	l.sent += transfers
	l.moved += result.Moved
}

func (l *ledger) checkpoint(t *testing.T) (p progress) {
	t.Helper()
	require.NoError(t, json.Unmarshal(request(t, http.MethodPost, l.url+"/checkpoint"), &p))
	return p
}

// stop shuts the ledger down, which must succeed, and returns its last checkpoint.
func (l *ledger) stop(t *testing.T, s syscall.Signal) (p progress) {
	t.Helper()
	l.signal(t, s)
	require.NoError(t, l.wait(t))
	_, last, _ := strings.Cut(l.stdout.String(), "saved checkpoint")
	_, err := fmt.Sscanf(last, "%d, after %d transfers", &p.Checkpoint, &p.Transfers)
	require.NoError(t, err, l.stdout.String())
	return p
}
