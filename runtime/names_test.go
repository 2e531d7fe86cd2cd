//go:build unix

package runtime_test

import (
	"context"
	"io"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

// Any use of the name after it is unmapped is a fatal fault.
func TestNoNameIsKeptWithoutACopy(t *testing.T) {
	const text = "from a mapped file"
	memory, err := syscall.Mmap(-1, 0, len(text), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	name := unsafe.String(&memory[0], copy(memory, text))
	rec, err := recording.Start(recording.WithSettings(testutil.Settings(t, "profile, worker.block:threshold=0")))
	require.NoError(t, err)
	defer rec.Close(bg)
	_, err = rec.WriteTo(io.Discard) // which waits for the profiler to start
	require.NoError(t, err)
	counts := stats.OperationTime.NewReader()
	defer counts.Close()

	rt := newRuntime(t)
	registered, group := rt.Register(name), rt.NewGroup(name)
	defer registered.Close()
	task := start(t, group, name, nothing)
	require.NoError(t, task.Wait(bg))
	var seen *worker
	require.NoError(t, rt.Synchronizer.Run(bg, name, func(*worker) error { seen = rt.Workers()[1]; return nil }))
	require.NoError(t, rt.Synchronizer.Run(bg, name, nothing))
	require.NoError(t, rt.StopTheWorld(bg, name, func(context.Context) error { return nil }))
	require.NoError(t, registered.Enter(bg))
	rt.AfterQuiesce(name, func() {})
	registered.Blocking(name, func() { require.NoError(t, syscall.Mprotect(memory, syscall.PROT_NONE)) })

	require.NoError(t, rt.Run(bg, strings.ToUpper(text), func(*worker) error { return pprof.Lookup("goroutine").WriteTo(io.Discard, 1) }))
	assert.Equal(t, []string{text, text, text, text, text, text, text}, []string{
		registered.Name(), group.Name(), task.Name(), seen.Name(), rt.PendingQuiesce()[0].Name, stats.Read(1).Stops[0].Operation, counts.Take()[0].Operation,
	})
	registered.Leave()
}
