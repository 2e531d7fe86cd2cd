//go:build unix

package recording_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

// A crash is a way for a process to end at once, and an event that must be on disk afterwards.
type crash struct {
	event string
	cause func(*recording.Recorder)
}

func ignoreStall(*safepoint.StallError) {}

// withStuckWorker returns a synchronizer whose operations time out.
func withStuckWorker(onStall func(*safepoint.StallError)) *safepoint.Synchronizer {
	s := safepoint.New(safepoint.WithTimeout(5*time.Millisecond), safepoint.OnStall(onStall))
	_ = s.Register("stuck").Enter(bg) // bg never ends
	return s
}

func buggy(*safepoint.Worker) error { panic("a bug") }

var crashes = map[string]crash{
	"a stop stalls": {"safepoint.stall", func(*recording.Recorder) { panic(withStuckWorker(ignoreStall).StopTheWorld(bg, "op", nothing)) }},
	"a stalled stop's other events": {"vm.operation", func(*recording.Recorder) {
		panic(withStuckWorker(ignoreStall).StopTheWorld(bg, "op", nothing))
	}},
	"a grace period stalls": {"safepoint.stall", func(*recording.Recorder) { panic(withStuckWorker(ignoreStall).Quiesce(bg, "op")) }},
	"a handshake stalls": {"safepoint.stall", func(*recording.Recorder) {
		panic(withStuckWorker(ignoreStall).HandshakeAll(bg, "op", func(*safepoint.Worker) {}))
	}},
	"OnStall panics": {"safepoint.stall", func(*recording.Recorder) {
		withStuckWorker(func(e *safepoint.StallError) { panic(e) }).AfterQuiesce("op", func() {})
	}},
	"a stall inside a pause": {"safepoint.stall", func(*recording.Recorder) {
		panic(safepoint.New().StopTheWorld(bg, "outer", func(context.Context) error { return withStuckWorker(ignoreStall).Quiesce(bg, "op") }))
	}},
	"a stop's function panics": {"vm.operation", func(*recording.Recorder) {
		_ = safepoint.New().StopTheWorld(bg, "op", func(context.Context) error { panic("a bug") })
	}},
	"OnPanic panics": {"task.panic", func(*recording.Recorder) {
		_, _ = runtime.New(runtime.OnPanic(func(e *runtime.PanicError) { panic(e) })).Go(bg, "buggy", buggy)
	}},
	"Run panics": {"task.panic", func(*recording.Recorder) { _ = runtime.New().Run(bg, "buggy", buggy) }},
	"Close is deferred past its deadline": {"test.number", func(rec *recording.Recorder) {
		ctx, cancel := context.WithTimeout(bg, 0)
		defer cancel()
		defer rec.Close(ctx)
		numbered.Emit(bg, number{})
		panic("a bug")
	}},
	"Flush": {"test.number", func(rec *recording.Recorder) {
		numbered.Emit(bg, number{})
		panic(errors.Join(rec.Flush(bg), errors.New("a bug")))
	}},
}

func runCrash(c crash, dir string) {
	on, _ := events.ParseSettings(c.event)
	profile, _ := events.ParseSettings("profile, profile.*:off")
	rec, err := recording.Start(recording.WithSettings(profile), recording.WithDir(filepath.Join(dir, "stream")), recording.WithTrigger(on, filepath.Join(dir, "dumps"), time.Hour))
	if err != nil {
		os.Exit(1)
	}
	c.cause(rec)
	time.Sleep(time.Minute)
}

func named(all []events.Event, name string) (found []events.Event) {
	for _, e := range all {
		if e.Name() == name {
			found = append(found, e)
		}
	}
	return found
}

func TestTheEvidenceOfACrashIsOnDisk(t *testing.T) {
	for name, c := range crashes {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cmd := childCommand(t, name, dir)
			out, _ := cmd.CombinedOutput()
			require.Equal(t, 2, cmd.ProcessState.ExitCode(), "%s", out)
			for _, kind := range []string{"stream", "dumps"} {
				all, _ := readFiles(t, files(t, filepath.Join(dir, kind))...) // a stream stops short
				found := named(all, c.event)
				require.Len(t, found, 1, kind)
				if c.event == "task.panic" {
					assert.Equal(t, "a bug", testutil.Field[string](t, found[0], "error"))
					assert.Contains(t, testutil.Field[string](t, found[0], "stack"), "recording_test.buggy\n")
					assert.Regexp(t, `recording_test\.buggy|task "buggy" panicked`, string(out))
				}
			}
		})
	}
}
