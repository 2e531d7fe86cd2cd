package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

const (
	checkpointPeriod = 20 * time.Millisecond
	rankPeriod       = 250 * time.Millisecond
)

// A job indexes a list of files.
type job struct {
	rt      *runtime.Runtime
	files   []string
	skip    func(error) // reports a file that cannot be read
	indexes []*index

	taken, done, skipped atomic.Int64 // files

	// Written only while the world is stopped.
	latest      []snapshot
	complete    bool // latest holds every file
	checkpoints int

	ranking []entry // the ranking task's
}

// run takes checkpoints until the words are ranked, and calls progress after each.
func (j *job) run(ctx context.Context, progress func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i := range j.rt.Stats().Slots {
		x := &index{ids: map[string]int{}}
		j.indexes = append(j.indexes, x)
		if _, err := j.rt.Go(ctx, fmt.Sprintf("index-%d", i+1), func(w *safepoint.Worker) error { return j.index(w, x) }); err != nil {
			return err
		}
	}
	ranker, err := j.rt.Go(ctx, "rank", j.rank)
	if err != nil {
		return err
	}
	for ranker.State() != runtime.TaskDone {
		time.Sleep(checkpointPeriod)
		if err := j.checkpoint(ctx); err != nil {
			return err
		}
		progress()
	}
	return ranker.Wait(ctx)
}

func (j *job) index(w *safepoint.Worker, x *index) error {
	buf := make([]byte, 256<<10)
	for i := j.taken.Add(1); i <= int64(len(j.files)); i = j.taken.Add(1) {
		if err := w.Context().Err(); err != nil {
			return err
		}
		if err := x.addFile(w, j.files[i-1], buf); err != nil {
			j.skipped.Add(1)
			w.Blocking("report", func() { j.skip(err) })
		}
		j.done.Add(1)
	}
	return nil
}

func (j *job) rank(w *safepoint.Worker) error {
	for complete := false; !complete; {
		for end := time.Now().Add(rankPeriod); !j.complete && time.Now().Before(end); {
			if err := w.Sleep(w.Context(), checkpointPeriod); err != nil {
				return err
			}
		}
		complete = j.complete
		j.ranking = rank(w, j.latest)
	}
	return nil
}

// checkpoint copies in the pause, and checks the copies after it.
func (j *job) checkpoint(ctx context.Context) error {
	// New memory may have to help the collector, and be paged in, so it is filled beforehand.
	next := make([]snapshot, len(j.indexes))
	for i, s := range j.latest {
		next[i].counts = slices.Repeat([]int64{0}, len(s.counts)+1<<16)
	}
	err := j.rt.StopTheWorld(ctx, "checkpoint", func(context.Context) error {
		for i, x := range j.indexes {
			next[i] = x.take(next[i].counts)
		}
		j.latest = next
		j.complete = j.done.Load() == int64(len(j.files))
		j.checkpoints++
		return nil
	})
	if _, stalled := errors.AsType[*safepoint.StallError](err); stalled && ctx.Err() == nil {
		return nil // a very long sort; it has been logged, and the next checkpoint will do
	}
	for _, s := range j.latest {
		err = errors.Join(err, s.check())
	}
	return err
}

func (j *job) words() (total int64) {
	for _, s := range j.latest {
		total += s.total
	}
	return total
}
