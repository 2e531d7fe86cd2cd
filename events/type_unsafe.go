package events

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fermata-go/fermata/internal/event"
	_ "github.com/fermata-go/fermata/internal/event/sources" // a program that uses events alone has the periodic ones too
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A Type is a kind of event whose fields are those of the struct T.
// Its methods are safe from any goroutine, and never block.
type Type[T any] struct{ kind event.Kind }

// An Option gives a type a default setting, which a subscriber's [Settings] may override.
type Option func(*config)

type config struct{ event.Setting }

// WithThreshold leaves out spans shorter than d.
func WithThreshold(d time.Duration) Option {
	if d < 0 {
		panic(fmt.Sprintf("events: WithThreshold(%v): a threshold cannot be negative", d))
	}
	return func(s *config) { s.Threshold = d }
}

// WithStack records where each event ends.
func WithStack() Option { return func(s *config) { s.Stack = true } }

// WithThrottle keeps at most n events in each interval of per, and at most n at once.
// The rest are not wanted, so they do not count as dropped.
func WithThrottle(n int, per time.Duration) Option {
	if n <= 0 || per <= 0 {
		panic(fmt.Sprintf("events: WithThrottle(%d, %v): a rate must be positive", n, per))
	}
	return func(s *config) { s.Throttle = event.Rate{Count: int64(n), Per: per} }
}

// Define makes a type of event. It is meant for a package-level variable.
//
// T is a struct of at most 64 booleans, integers, floats, strings, durations and
// times. The name is made of letters, digits and "._-/". Define panics, naming the
// cause, if either is unfit or if the name was already defined in another way.
func Define[T any](name string, options ...Option) *Type[T] {
	return define[T](name, event.Setting{}, options, nil)
}

// Periodic makes a type of instant event that is not emitted but sampled: for each
// subscriber that wants it, sample is called once a period, unless that one's settings
// give another. Calls are made one at a time, on goroutines that nothing waits for.
func Periodic[T any](name string, period time.Duration, sample func() T, options ...Option) {
	if period < event.MinPeriod || sample == nil {
		panic(fmt.Sprintf("events: Periodic %q needs a function, and a period of at least %v", name, event.MinPeriod))
	}
	var turn sync.Mutex
	define[T](name, event.Setting{Period: period}, options, func() event.Source {
		return func(to *event.Emitter, _ bool) {
			for !turn.TryLock() { // a function that hangs must not keep others' goroutines
				if to.Stopped() {
					return
				}
				time.Sleep(event.MinPeriod)
			}
			defer turn.Unlock()
			fields := sample()
			now := clock.Now()
			to.Emit(now, now, nil, unsafe.Pointer(&fields))
		}
	})
}

func define[T any](name string, defaults event.Setting, options []Option, source func() event.Source) *Type[T] {
	c := config{defaults}
	for _, option := range options {
		option(&c)
	}
	// A Type is its Kind, so that the check for "off" is a single load.
	return (*Type[T])(unsafe.Pointer(event.Define(name, reflect.TypeFor[T](), event.General, c.Setting, source)))
}

// Enabled reports whether any subscriber wants the type. Use it to skip work
// that only the event needs.
func (t *Type[T]) Enabled() bool { return t.kind.Enabled() }

// Begin starts timing an event. While the type is off it reads no clock, and the
// span that it returns is never kept.
func (t *Type[T]) Begin() (s Span[T]) {
	if atomic.LoadPointer(&t.kind.Routes) != nil {
		return Span[T]{&t.kind, clock.Now()}
	}
	return
}

// Emit records an instant. Thresholds do not apply to it.
func (t *Type[T]) Emit(ctx context.Context, fields T) {
	if atomic.LoadPointer(&t.kind.Routes) != nil {
		t.kind.Instant(ctx, unsafe.Pointer(&fields))
	}
}

// A Span is an event that has begun. One that is never ended costs nothing more.
type Span[T any] struct {
	kind  *event.Kind
	start clock.Ticks
}

// End records the event, as a child of the OpenTelemetry span in ctx if there is
// one. ctx is read only if the event is kept, and may have been cancelled.
func (s Span[T]) End(ctx context.Context, fields T) {
	if s.kind != nil {
		s.kind.End(ctx, s.start, unsafe.Pointer(&fields))
	}
}
