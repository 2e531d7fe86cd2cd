// Scripts runs Starlark programs for several tenants on one run slot. One is stuck in
// a builtin that cannot poll, and one is a runaway; the others finish regardless.
//
//	go -C examples/scripts run .
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"time"

	"go.starlark.net/starlark"

	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

//go:embed tenants
var sources embed.FS

type host struct {
	rt     *runtime.Runtime
	legacy legacyService
	out    io.Writer
}

type job struct {
	*runtime.Task
	result string
}

// start runs a script in a group of its tenant's own.
func (h *host) start(ctx context.Context, tenant string, weight int, script string) (j *job, err error) {
	source, err := sources.ReadFile("tenants/" + script)
	if err != nil {
		return nil, err
	}
	builtins := starlark.StringDict{"legacy_lookup": starlark.NewBuiltin("legacy_lookup", h.legacy.lookUp)}
	group := h.rt.NewGroup(tenant, runtime.WithWeight(weight), runtime.WithSlotLimit(1))
	j = new(job)
	j.Task, err = group.Go(pprof.WithLabels(ctx, pprof.Labels("tenant", tenant)), script, func(w *safepoint.Worker) (err error) {
		j.result, err = runScript(w, script, source, builtins)
		return err
	})
	return j, err
}

func (h *host) finish(ctx context.Context, j *job) error {
	err := j.Wait(ctx)
	if err == nil {
		fmt.Fprintf(h.out, "%s: %s = %s, after %v in a slot\n", j.Group().Name(), j.Name(), j.result, j.Times().Run.Round(time.Millisecond))
	}
	return err
}

// catchRunaway suspends each task that has used up its allowance, until one stops.
// One that is stuck has also held a slot that long, but reaches no poll to stop at.
func (h *host) catchRunaway(ctx context.Context, allowance time.Duration) (*runtime.Task, error) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		for _, task := range h.rt.Tasks() {
			if task.State() == runtime.TaskSuspended {
				return task, nil
			}
			if task.Times().Run > allowance {
				task.Suspend()
			}
		}
	}
	return nil, ctx.Err()
}

func run(ctx context.Context, out io.Writer) error {
	h := &host{legacy: legacyService{make(chan struct{}), make(chan struct{})}, out: out}
	h.rt = runtime.New(runtime.WithSlots(1), runtime.WithSafepoint(safepoint.WithTimeout(500*time.Millisecond), safepoint.OnStall(func(*safepoint.StallError) {})))
	stuck, err := h.start(ctx, "dated", 1, "stuck.star")
	if err != nil {
		return err
	}
	<-h.legacy.called
	_, err1 := h.start(ctx, "careless", 1, "runaway.star")
	primes, err2 := h.start(ctx, "gold", 4, "primes.star")
	queens, err3 := h.start(ctx, "silver", 2, "queens.star")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	if err := errors.Join(h.finish(ctx, primes), h.finish(ctx, queens)); err != nil {
		return err
	}
	fmt.Fprintf(out, "slots lent in place of a stuck task's: %d\n", h.rt.Stats().Loans)

	runaway, err := h.catchRunaway(ctx, 500*time.Millisecond)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s of %s is %v, after %v in a slot\n", runaway.Name(), runaway.Labels()["tenant"], runaway.State(), runaway.Times().Run.Round(time.Millisecond))
	runaway.Cancel(errors.New("over its allowance"))
	fmt.Fprintf(out, "%s ended: %v\n", runaway.Name(), runaway.Wait(ctx))

	fmt.Fprintln(out, h.rt.StopTheWorld(ctx, "checkpoint", func(context.Context) error { return nil }))
	stuck.Resume()
	close(h.legacy.answer)
	return errors.Join(h.finish(ctx, stuck), h.rt.Close(ctx))
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "scripts:", err)
		os.Exit(1)
	}
}
