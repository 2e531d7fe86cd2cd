package events

import (
	"context"

	"github.com/fermata-go/fermata/internal/event"
)

// A Subscription delivers events to one function until it is closed.
type Subscription struct{ pump *event.Pump }

// Stats counts the events that a subscription's settings asked for. After Flush
// or Close, each one emitted before that call is in exactly one of the counts.
type Stats struct {
	Delivered uint64 // passed to the function
	Dropped   uint64 // lost to a full buffer, or to a Close that ran out of time
}

// Subscribe turns on the events that s asks for, and passes them to fn.
//
// fn is called for one event at a time, on a goroutine of the subscription's own,
// within a second of the event if it keeps up. It gets each goroutine's events in
// the order they ended. If it is slow, hangs or panics, only this subscription
// loses events; its first panic is logged.
func Subscribe(s Settings, fn func(Event)) *Subscription {
	if fn == nil {
		panic("events: Subscribe with a nil function")
	}
	return &Subscription{event.StartPump(s.rules.Select, func(r event.Record, _ event.ID) { fn(Event{r}) }, nil)}
}

// SetSettings changes what the subscription wants, from the next event that ends.
// After Close it does nothing.
func (s *Subscription) SetSettings(wanted Settings) { s.pump.Select(wanted.rules.Select) }

// Flush waits until every event emitted before the call has been delivered or dropped.
func (s *Subscription) Flush(ctx context.Context) error { return s.pump.Flush(ctx, event.Flushed) }

// Stats returns the counts so far.
func (s *Subscription) Stats() Stats {
	delivered, dropped := s.pump.Counts()
	return Stats{delivered, dropped}
}

// Close turns the subscription's events off and delivers those still buffered. If
// ctx ends first, the rest are dropped. It may be called more than once. Called
// from the subscription's own function, it drops the rest at once. A ctx that has
// already ended gives it a second.
func (s *Subscription) Close(ctx context.Context) error { return s.pump.Close(ctx) }
