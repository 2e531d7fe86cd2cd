package tracing

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/spans"
)

// A Bridge turns events into spans and metrics, on goroutines of its own.
// Its methods are safe from any goroutine.
type Bridge struct {
	builder  *spans.Builder
	pump     *event.Pump
	metrics  *metrics
	flushing atomic.Int32 // Flush calls that want no pause kept back for its link
	closing  atomic.Bool
	ending   atomic.Bool // after the last drain, a stop was waiting for its released workers to run
}

// Stats counts a bridge's work.
type Stats struct {
	Spans   uint64 // given to the provider, which may still sample them out or lose them
	LeftOut uint64 // spans over the budget, or of a stop that was seen only in part
	Dropped uint64 // events lost to a full buffer, or to a Close that ran out of time
	// Shortened counts the Spans whose texts were cut, to keep the SDK's batches under 4 MiB.
	Shortened uint64
}

// Start turns events on and begins to pass them to the providers, which stay the
// host's to flush and shut down.
func Start(options ...Option) (*Bridge, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	selector, made := spans.Select(c.settings.Select)
	made.Slow, made.PerSecond = c.slow, c.budget
	b := &Bridge{builder: spans.NewBuilder(c.tracers, made)}
	b.metrics, err = startMetrics(c.meters, b.builder)
	if err != nil {
		return nil, fmt.Errorf("tracing: making metrics: %w", err)
	}
	b.pump = event.StartPump(selector, func(r event.Record, _ event.ID) { b.builder.Add(r) }, b.settle)
	return b, nil
}

func (b *Bridge) settle(now time.Time, _ event.Urgency) error {
	switch {
	case b.closing.Load():
		b.builder.Finish()
	case b.flushing.Load() > 0:
		b.builder.ReleaseWaits()
	default:
		b.builder.Settle(now)
	}
	b.ending.Store(b.builder.Ending(now))
	return nil
}

// Flush waits until the providers have been given all that happened before the call,
// including the tree of each stop that has returned.
func (b *Bridge) Flush(ctx context.Context) error {
	if err := b.awaitEnds(ctx); err != nil {
		return err
	}
	b.flushing.Add(1)
	defer b.flushing.Add(-1)
	if err := b.pump.Flush(ctx, event.Flushed); err != nil {
		return err
	}
	return b.metrics.flush(ctx)
}

// awaitEnds waits for the workers that stops have released to run again, which is what
// ends a tree. It leaves half of ctx's time for what follows.
func (b *Bridge) awaitEnds(ctx context.Context) error {
	wait := spans.MaxEndWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := b.pump.Flush(ctx, event.Flushed); err != nil || !b.ending.Load() || time.Since(start) >= wait {
			return err
		}
	}
}

// Stats returns the counts so far.
func (b *Bridge) Stats() Stats {
	_, dropped := b.pump.Counts()
	return Stats{b.builder.Made.Load(), b.builder.LeftOut.Load(), dropped, b.builder.Shortened.Load()}
}

// Close flushes the bridge and turns its events off. If ctx ends first it returns at
// once, with an error that counts what was lost. Call it before the providers' Shutdown.
// A ctx that has already ended gives it a second.
func (b *Bridge) Close(ctx context.Context) error {
	ctx, cancel := event.Closing(ctx)
	defer cancel()
	_ = b.awaitEnds(ctx) // if ctx has ended, so will the pump's Close
	b.closing.Store(true)
	return errors.Join(b.pump.Close(ctx), b.metrics.close(ctx))
}
