package safepoint

import (
	"context"
	"fmt"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/text"
)

// Run calls fn inside a worker of its own, on the calling goroutine, and returns
// fn's error. It waits while a stop holds workers, and fails without calling fn if
// ctx ends first or already has.
//
// The worker leaves when fn returns, panics or exits. It is then reused, so nothing
// may keep it; one that came from Workers or a handshake is the exception.
func (s *Synchronizer) Run(ctx context.Context, name string, fn func(*Worker) error) error {
	return s.run(ctx, name, nil, false, fn)
}

// run is Run for a worker that may be a task's; see sched.API.
func (s *Synchronizer) run(ctx context.Context, name string, task sched.Task, detached bool, fn func(*Worker) error) error {
	if err := ctx.Err(); err != nil {
		s.mustNotBeZero()
		return err
	}
	w, admitted := s.takeWorker(name)
	if label.Naming.Load() > 0 {
		w.tag.Rename(w.Name())
	} else {
		w.tag.Rename("")
	}
	if !w.tag.Fits(ctx) {
		w.tag.Fit(ctx)
	}
	w.tag.Wear()
	if task != nil {
		w.task, w.countdown, w.pace.batch = task, 0, 0
	}
	if !admitted {
		err := w.admitRun(ctx, detached)
		if err != nil {
			return err
		}
	}
	w.depth, w.ctx = 1, ctx
	defer w.leave(pooled)
	err := fn(w)
	if w.depth != 1 {
		panic(fmt.Sprintf("safepoint: Enter without a matching Leave, in Run %q", w.Name()))
	}
	return err
}

// admitRun makes a Run's fresh worker run. If that fails, the worker is pooled again.
func (w *Worker) admitRun(ctx context.Context, detached bool) (err error) {
	if !detached {
		err = w.s.nested(ctx)
	}
	if err == nil {
		limit := ctx
		if w.task != nil {
			limit = taskContext{ctx, w.task}
		}
		err = w.admitFromOutside(ctx, limit)
	}
	if err != nil {
		w.tag.Remove(ctx)
		w.task = nil
		w.arrive(pooled)
	}
	return err
}

// A cache is the workers that Runs on one processor take first. They stay in it while in
// use, so a Run ends with one compare-and-swap on whichever processor it then is.
// A sync.Pool would not do: it drops workers without taking them off their shard's lists.
type cache struct {
	workers [4]*Worker
	next    int // the index to replace
	_       [percpu.CacheLine - 40]byte
}

// takeWorker returns a worker for a Run. It is running if it had a permit, and otherwise fresh.
func (s *Synchronizer) takeWorker(name string) (w *Worker, admitted bool) {
	caches := &s.caches // a nil s must panic before Pin
	cpu := percpu.Pin()
	if uint(cpu) < percpu.Max && caches[cpu] != nil {
		for _, w := range &caches[cpu].workers {
			if w == nil || w.word.Load()&phaseMask != pooled {
				continue
			}
			// Only this cache's user takes the worker out of pooled. A stop may still revoke its permit.
			w.rename(name)
			admitted = w.word.CompareAndSwap(pooled|permit, running|permit)
			for changed := admitted; !changed; {
				old := w.word.Load()
				changed = w.word.CompareAndSwap(old, old&^phaseMask|fresh)
			}
			percpu.Unpin(cpu)
			return w, admitted
		}
	}
	percpu.Unpin(cpu)
	s.mustNotBeZero()
	w = s.takeSpare(&s.shards[cpu%len(s.shards)], name)
	s.putInCache(w)
	return w, false
}

// takeSpare returns a fresh worker of the shard, which is new if the shard has no spare.
func (s *Synchronizer) takeSpare(sh *shard, name string) *Worker {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	w := sh.spare.Front()
	if w == nil {
		w = s.newWorker(name)
		w.shard, w.transient = sh, true
	}
	w.rename(name)
	w.word.Store(sh.place(w, fresh))
	return w
}

// putInCache puts w in this processor's cache. The worker that it evicts is most likely in
// a long Run, and would otherwise send every Run on this processor to the shard.
func (s *Synchronizer) putInCache(w *Worker) {
	evicted := w
	cpu := percpu.Pin()
	if cpu < percpu.Max {
		if s.caches[cpu] == nil {
			s.caches[cpu] = new(cache)
		}
		c := s.caches[cpu]
		evicted, c.workers[c.next] = c.workers[c.next], w
		c.next = (c.next + 1) % len(c.workers)
	}
	percpu.Unpin(cpu)
	if evicted == nil {
		return
	}
	evicted.shard.mu.Lock()
	defer evicted.shard.mu.Unlock()
	word := evicted.word.Or(uncached) | uncached
	if word&phaseMask == pooled {
		evicted.word.Store(evicted.shard.place(evicted, word&^permit))
	}
}

// rename gives a pooled worker the name of its next Run.
func (w *Worker) rename(name string) {
	if *w.name.Load() != name {
		w.name.Store(text.Share(name))
	}
}
