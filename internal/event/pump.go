package event

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/goroutine"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/wake"
)

// pumpPeriod is how long a record can wait in a block that never fills.
const pumpPeriod = 100 * time.Millisecond

// An Urgency says why a pump drains.
type Urgency uint8

// The urgencies, from the least.
const (
	Routine Urgency = iota // a block has filled, or time has passed
	Flushed                // someone waits for the records
	Durable                // and wants them to outlast a crash of the machine
)

// A Drained is called after each batch, empty ones too, with the time before which that batch's
// records ended. Its error is returned to those who waited for the batch.
type Drained func(upTo time.Time, urgency Urgency) error

// A Pump is a goroutine that drains one sink into one function.
type Pump struct {
	sink    *Sink
	reader  *Reader
	handle  func(Record, ID)
	drained Drained // may be nil

	mu   sync.Mutex
	next *drain // guarded by mu; all who flush before it begins share it

	closing   chan struct{}
	close     sync.Once
	done      chan struct{}
	abandoned atomic.Bool   // Close ran out of time
	goroutine atomic.Uint64 // the pump's, to notice calls from handle
	logged    sync.Once

	_         [percpu.CacheLine]byte
	delivered percpu.Counter
}

// A drain is one batch. The pump makes it, so that a caller in a testing/synctest bubble lends the pump no channel.
type drain struct {
	urgency  Urgency
	last     bool
	err      error // written before finished is closed
	finished chan struct{}
}

// StartPump passes the records that selector wants to handle, and calls drained on the same goroutine.
func StartPump(selector Selector, handle func(Record, ID), drained Drained) *Pump {
	sink := NewSink()
	sink.Select(selector)
	return sink.Pump(handle, drained)
}

// Pump is StartPump for a sink whose selector is set by the caller.
func (s *Sink) Pump(handle func(Record, ID), drained Drained) *Pump {
	p := &Pump{
		sink: s, reader: NewReader(s), handle: handle, drained: drained,
		next: &drain{finished: make(chan struct{})}, closing: make(chan struct{}), done: make(chan struct{}),
	}
	go p.run(p.beginDrain())
	return p
}

func (p *Pump) beginDrain() *drain {
	p.mu.Lock()
	defer p.mu.Unlock()
	d := p.next
	p.next = &drain{finished: make(chan struct{})}
	return d
}

// run does the drain d, and then one more each time that there is a reason to.
func (p *Pump) run(d *drain) {
	p.goroutine.Store(goroutine.FromTraceback())
	returned := false
	defer func() {
		if returned {
			return
		}
		// A new goroutine serves for a panic and for Goexit alike.
		cause := recover()
		p.logged.Do(func() {
			slog.Error("fermata: an event subscriber panicked or exited; delivery goes on", "panic", cause, "stack", string(debug.Stack()))
		})
		go p.run(d)
	}()
	ticker := time.NewTicker(pumpPeriod)
	defer ticker.Stop()
	for {
		p.sink.ReportLosses()
		upTo := p.reader.Drain(p.deliver)
		if p.drained != nil {
			d.err = p.drained(upTo, d.urgency)
		}
		close(d.finished)
		if d.last {
			returned = true
			close(p.done)
			return
		}
		last := p.awaitReason(ticker)
		d = p.beginDrain()
		d.last = last
	}
}

// awaitReason waits for a reason to drain, and reports whether that is the pump's closing.
func (p *Pump) awaitReason(ticker *time.Ticker) (last bool) {
	select {
	case <-p.sink.due:
	case <-ticker.C:
		p.sink.Trim()
	case <-p.closing:
		p.sink.AwaitSources()
		return true
	}
	return false
}

func (p *Pump) deliver(r Record, id ID) bool {
	if p.abandoned.Load() {
		return false
	}
	p.delivered.Store(p.delivered.Load() + 1)
	p.handle(r, id)
	return true
}

// Select changes what the pump's sink wants, unless it has been closed.
func (p *Pump) Select(selector Selector) { p.sink.Select(selector) }

// Flush waits for a drain that begins after the call, or for the last.
func (p *Pump) Flush(ctx context.Context, urgency Urgency) error {
	if p.calledFromHandle() {
		return errors.New("events: Flush called from the subscription's own function")
	}
	p.mu.Lock()
	d := p.next
	d.urgency = max(d.urgency, urgency)
	p.mu.Unlock()
	wake.Signal(p.sink.due)
	select {
	case <-d.finished:
		return d.err
	case <-p.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("events: Flush: %w", ctx.Err())
	}
}

// Close stops the flow of records, and waits for a last drain.
func (p *Pump) Close(ctx context.Context) error {
	ctx, cancel := Closing(ctx)
	defer cancel()
	p.close.Do(func() {
		p.sink.Select(nil)
		close(p.closing)
	})
	if p.calledFromHandle() {
		p.abandoned.Store(true)
		return nil
	}
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
	}
	if wake.Closed(p.done) {
		return nil
	}
	p.abandoned.Store(true)
	_, dropped := p.Counts()
	return fmt.Errorf("events: Close gave up with %d events dropped: %w", dropped, ctx.Err())
}

// Counts returns how many records were handled, and how many never will be.
func (p *Pump) Counts() (delivered, dropped uint64) {
	over := p.abandoned.Load() || wake.Closed(p.done)
	delivered = p.delivered.Load()
	written, dropped := p.sink.Counts()
	if over {
		dropped += written - delivered
	}
	return delivered, dropped
}

func (p *Pump) calledFromHandle() bool { return p.goroutine.Load() == goroutine.FromTraceback() }

// Closing returns the context that a Close works within. That is a second's worth if ctx has
// already ended, as a signal's or a timed-out job's has by the time that a deferred Close runs.
func Closing(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, limited := ctx.Deadline()
	if ctx.Err() != nil || limited && time.Until(deadline) <= 0 {
		return context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	}
	return ctx, func() {}
}
