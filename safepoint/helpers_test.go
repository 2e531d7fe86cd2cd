package safepoint_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/safepoint"
)

type worker = safepoint.Worker

var bg = context.Background()

func nothing(context.Context) error { return nil }

// quiet returns a synchronizer that does not log stalls.
func quiet(options ...safepoint.Option) *safepoint.Synchronizer {
	return safepoint.New(append([]safepoint.Option{safepoint.OnStall(func(*safepoint.StallError) {})}, options...)...)
}

// A crew is goroutines that are stopped and waited for when the test ends.
type crew struct {
	t    *testing.T
	s    *safepoint.Synchronizer
	wg   sync.WaitGroup
	quit chan struct{}
	over atomic.Bool
}

func newCrew(t *testing.T, s *safepoint.Synchronizer) *crew {
	c := &crew{t: t, s: s, quit: make(chan struct{})}
	t.Cleanup(c.stop)
	return c
}

func (c *crew) stop() {
	if !c.over.Swap(true) {
		close(c.quit)
	}
	c.wg.Wait()
}

// run starts fn in a Run, and returns its worker once that is inside.
func (c *crew) run(name string, fn func(*worker)) *worker {
	inside := make(chan *worker)
	c.wg.Go(func() {
		assert.NoError(c.t, c.s.Run(bg, name, func(w *worker) error {
			inside <- w
			fn(w)
			return nil
		}))
	})
	return <-inside
}

// loop is run with fn called until the test ends.
func (c *crew) loop(name string, fn func(*worker)) *worker {
	return c.run(name, func(w *worker) {
		for !c.over.Load() {
			fn(w)
		}
	})
}

// repeat calls fn on a plain goroutine until the test ends.
func (c *crew) repeat(fn func()) {
	c.wg.Go(func() {
		for !c.over.Load() {
			fn()
			runtime.Gosched()
		}
	})
}

// A pulse is a punctual worker in a bubble, where sleeping stands for computing.
type pulse struct {
	holds atomic.Int64
	held  atomic.Int64 // in all
	worst atomic.Int64
}

const beat = 10 * time.Microsecond

func (c *crew) punctual(name string) *pulse {
	p := new(pulse)
	c.loop(name, func(w *worker) {
		time.Sleep(beat)
		start := time.Now()
		w.Poll()
		if d := int64(time.Since(start)); d > 0 {
			p.holds.Add(1)
			p.held.Add(d)
			p.worst.Store(max(p.worst.Load(), d))
		}
	})
	return p
}

func stallOf(t *testing.T, err error) *safepoint.StallError {
	t.Helper()
	var stall *safepoint.StallError
	require.ErrorAs(t, err, &stall)
	return stall
}

func names(stall *safepoint.StallError) (names []string) {
	for _, s := range stall.Stragglers {
		names = append(names, s.Name)
	}
	return names
}

// waitUndeclared blocks without telling the worker.
//
//go:noinline
func waitUndeclared(c <-chan struct{}) { <-c }
