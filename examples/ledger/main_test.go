package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
)

// TestMain keeps the developer's own backend out of the tests, and the tests out of the developer's token file.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name) // it is a valid name
		}
	}
	_ = os.Setenv("FERMATA_TOKEN", rand.Text())
	m.Run()
}

// start serves until stop, which returns the rest of the output.
func start(t *testing.T, args ...string) (addr string, stop func() string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	go func() { w.CloseWithError(run(ctx, append(args, "-addr", "127.0.0.1:0"), w, io.Discard)) }()
	out := bufio.NewReader(r)
	line, err := out.ReadString('\n')
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on http://")), func() string {
		cancel()
		rest, err := io.ReadAll(out)
		require.NoError(t, err)
		return string(rest)
	}
}

func drive(t *testing.T, addr string, args ...string) (result loadResult) {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), append([]string{"load", "-addr", addr}, args...), &out, io.Discard))
	require.NoError(t, json.Unmarshal(out.Bytes(), &result))
	return result
}

func TestEveryTransferOutlivesARestartAndNothingIsLogged(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	data, recordings := t.TempDir(), t.TempDir()
	var moved int64
	for _, watching := range [][]string{{"-record-dir", recordings}, {"-record=false", "-trace=false"}} {
		addr, stop := start(t, append(watching, "-data", data, "-accounts", "100",
			"-checkpoint-every", "1ms", "-compact-every", "1ms", "-shutdown-timeout", "1m")...)
		result := drive(t, addr, "-requests", "1000", "-duration", "5m")
		assert.EqualValues(t, 1000, result.Moved+result.Refused)
		moved += result.Moved
		assert.Contains(t, stop(), fmt.Sprintf("after %d transfers", moved))
	}
	assert.Empty(t, logged.String(), "a checkpoint that did not add up would be logged")
	files, err := os.ReadDir(recordings)
	require.NoError(t, err)
	assert.NotEmpty(t, files)
}

func TestEveryRequestIsRecordedWhateverTheSampler(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	for flag, want := range map[string]int{"-record=true": 100, "-trace=false": 100, "-record=false": 0} {
		recordings := t.TempDir()
		t.Setenv("FERMATA_DIR", recordings)
		addr, stop := start(t, flag, "-data", t.TempDir())
		drive(t, addr, "-requests", "100", "-duration", "5m")
		stop()

		files, err := filepath.Glob(filepath.Join(recordings, "*.fermata"))
		require.NoError(t, err)
		transfers := 0
		for _, path := range files {
			file, err := os.ReadFile(path)
			require.NoError(t, err)
			for e, err := range recording.Read(bytes.NewReader(file)) {
				require.NoError(t, err)
				if name, _ := e.Field("name"); e.Name() == "span" && name == "POST /transfer" {
					assert.False(t, e.SpanContext().IsSampled())
					transfers++
				}
			}
		}
		assert.Equal(t, want, transfers, flag)
	}
}

func TestADamagedCheckpointPreventsAStartAndIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "checkpoint.json.gz")
	require.NoError(t, os.WriteFile(path, []byte("rubbish"), 0o600))
	err := run(t.Context(), []string{"-addr", "127.0.0.1:0", "-data", filepath.Dir(path)}, io.Discard, io.Discard)
	require.ErrorContains(t, err, "is damaged")
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "rubbish", string(kept))
}

func TestLoadEndsWithItsTime(t *testing.T) {
	addr, stop := start(t, "-data", t.TempDir())
	result := drive(t, addr, "-requests", fmt.Sprint(maxRequests), "-duration", "50ms")
	assert.Less(t, result.Moved, int64(maxRequests))
	assert.Contains(t, stop(), fmt.Sprintf("after %d transfers", result.Moved))
}

func TestLoadLeavesAnotherServiceAlone(t *testing.T) {
	var requests atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer other.Close()
	err := run(t.Context(), []string{"load", "-addr", other.Listener.Addr().String()}, io.Discard, io.Discard)
	require.ErrorContains(t, err, "is not a ledger")
	assert.EqualValues(t, 1, requests.Load())
}
