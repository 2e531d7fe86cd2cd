package checks

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/fermata-go/fermata/cmd/fermata/internal/vet/testdata/helper"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

func waits(w *safepoint.Worker, c chan int, conn net.Conn, wg *sync.WaitGroup, task *runtime.Task) {
	time.Sleep(1)           // want `time.Sleep can block.*use w.Sleep`
	_, _ = conn.Write(nil)  // want `net.Conn.Write can block.*inside w.Blocking`
	_, _ = io.ReadAll(conn) // want `io.ReadAll can block`
	_ = helper.Save("f")    // want `helper.Save, by way of os.WriteFile, can block`
	wg.Wait()               // want `sync.WaitGroup.Wait can block`
	_ = task.Wait(ctx)      // want `runtime.Task.Wait can block`
	println(<-c)            // want `a channel receive can block`
	c <- 1                  // want `a channel send can block`
	for range c {           // want `a range over a channel can block`
	}
	select { // want `a select with no default can block`
	case <-c:
	case c <- 1:
	}

	select {
	case n := <-c:
		println(n)
	default:
	}
	result := make(chan int, 1)
	result <- 1
	_, _ = io.ReadAll(new(bytes.Buffer))
	fmt.Fprintln(os.Stderr, "note")
	w.Blocking("read", func() { <-c; _ = helper.Save("f") })
	w.Critical(func() { time.Sleep(1) })
	go func() { <-c }()
}

func nothing(context.Context) error { return nil }

func operations(rt *runtime.Runtime) {
	_ = rt.Run(ctx, "r", func(*safepoint.Worker) error {
		return rt.StopTheWorld(ctx, "op", nothing) // want `StopTheWorld from a running worker`
	})
	_ = s.Run(ctx, "r", func(w *safepoint.Worker) (err error) {
		w.Blocking("op", func() { err = s.StopTheWorld(ctx, "op", nothing) })
		w.Blocking("op", func() {
			err = s.Quiesce(ctx, "swap") // want `Quiesce from inside`
		})
		s.AfterQuiesce("free", func() { time.Sleep(1) })
		return err
	})
	_ = s.Quiesce(ctx, "swap")
}

func mutexes(w *safepoint.Worker, shared *struct{ mu sync.RWMutex }, mu *sync.Mutex, early bool) {
	shared.mu.RLock()
	helper.Step(w) // want `safe point while shared.mu is locked \(line \d+\).*w.Lock\(shared.mu.RLocker\(\)\)`
	shared.mu.RUnlock()
	w.Poll()

	w.Lock(mu)
	w.Poll()
	mu.Unlock()

	mu.Lock()
	w.Critical(func() { w.Poll() })
	if early {
		mu.Unlock()
		w.Poll()
		return
	}
	defer mu.Unlock()
	w.Poll() // want `safe point while mu is locked.*w.Lock\(mu\)`
}
