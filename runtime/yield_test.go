package runtime_test

import (
	"net"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
)

const shortSlice = 50 * time.Microsecond

// A hostEvent is prepared once. Each call of trigger makes some goroutine of the host due to call serve.
type hostEvent func(t *testing.T, serve func()) (trigger func())

func readySocket(t *testing.T, serve func()) func() {
	if goruntime.GOOS == "windows" {
		t.Skip("sockets wait for Go's own check")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	server, err := listener.Accept()
	require.NoError(t, err)
	go func() {
		defer server.Close()
		for buf := make([]byte, 1); ; serve() {
			_, err := server.Read(buf)
			if err != nil {
				return
			}
		}
	}()
	return func() {
		_, err := client.Write([]byte{1})
		assert.NoError(t, err)
	}
}

func dueTimer(_ *testing.T, serve func()) func() {
	return func() { time.AfterFunc(shortSlice/2, serve) }
}

func runnableGoroutine(_ *testing.T, serve func()) func() {
	return func() {
		go serve()
		go func() {}() // takes its place as the next to run, which a hand-off between tasks would respect
	}
}

// Each load keeps the only slot busy with calls of work, until that returns false.
var loads = map[string]func(rt *runtime.Runtime, work func() bool){
	"a task that polls": func(rt *runtime.Runtime, work func() bool) {
		_ = rt.Run(bg, "polls", func(w *worker) error {
			for work() {
				w.Poll()
			}
			return nil
		})
	},
	"tasks that end": func(rt *runtime.Runtime, work func() bool) {
		done := make(chan struct{})
		var next func(*worker) error
		next = func(*worker) (err error) {
			if work() {
				_, err = rt.Go(bg, "ends", next)
			} else {
				close(done)
			}
			return err
		}
		_, _ = rt.Go(bg, "ends", next)
		<-done
	},
	"tasks that wait": func(rt *runtime.Runtime, work func() bool) {
		waits := func(w *worker) error {
			for work() {
				w.Blocking("nothing", func() {})
			}
			return nil
		}
		_ = rt.Run(bg, "waits", func(w *worker) error {
			_, _ = rt.Go(bg, "waits too", waits)
			return waits(w)
		})
	},
}

// slicesUntilServed returns how many slices of work pass between an event and its being
// served. Go alone takes 10 ms, which is 200. A busy machine can spoil any one round, so
// this is the median of many.
func slicesUntilServed(t *testing.T, rt *runtime.Runtime, load string, event hostEvent) int {
	const rounds = 61
	var pending atomic.Bool
	trigger := event(t, func() { pending.Store(false) })
	var counts []int
	loads[load](rt, func() bool {
		if !pending.Load() {
			if len(counts) == rounds {
				return false
			}
			counts = append(counts, 0)
			pending.Store(true)
			trigger()
		}
		counts[len(counts)-1]++
		burn(shortSlice)
		return true
	})
	require.NoError(t, rt.Close(bg))
	slices.Sort(counts)
	return counts[rounds/2]
}

func TestTheHostIsServedWithinAFewSlices(t *testing.T) {
	testutil.SetProcs(t, 1)
	options := []runtime.Option{runtime.WithSlice(shortSlice), runtime.WithLoans(0)}
	for load := range loads {
		for name, event := range map[string]hostEvent{"socket": readySocket, "timer": dueTimer, "goroutine": runnableGoroutine} {
			t.Run(load+"/"+name, func(t *testing.T) {
				rt := newRuntime(t, options...)
				assert.LessOrEqual(t, slicesUntilServed(t, rt, load, event), 5)
				assert.True(t, rt.Asleep(), "after Close")
			})
		}
	}
	t.Run("without pipes", func(t *testing.T) {
		rt := newRuntime(t, options...)
		rt.DenyPipes()
		assert.LessOrEqual(t, slicesUntilServed(t, rt, "a task that polls", runnableGoroutine), 5)
	})
}
