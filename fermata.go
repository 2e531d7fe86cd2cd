package fermata

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/spans/capture"
	"github.com/fermata-go/fermata/tracing"
	"github.com/fermata-go/fermata/tracing/inspect"
)

// lastChance is how long Shutdown and Flush take at most if their context has already ended.
const lastChance = 5 * time.Second

// starting lets only one of two calls of Start at once succeed.
var starting sync.Mutex

// A Fermata is what [Start] has started. Its methods are safe from any goroutine.
type Fermata struct {
	provider trace.TracerProvider
	sdk      *sdktrace.TracerProvider // nil unless Start built one
	recorder *recording.Recorder
	handler  func() http.Handler

	// Both are nil if Fermata is switched off.
	capture *capture.Provider
	bridge  *tracing.Bridge
}

// Stats counts what has become of requests, and what did not fit.
type Stats struct {
	Notable  uint64 // requests that were slow, failed or paused
	Exported uint64 // of those that the sampler dropped: how many were exported after all
	LeftOut  uint64 // and how many were not, because they were over the budget

	SpansLeftOut uint64 // of exported requests that had too many
	Shortened    uint64 // spans that were exported with only their safe attributes, because they were too large
	Untracked    uint64 // spans that dumps do not show as in progress, because too many were
	Unnamed      uint64 // requests that share one threshold, because there were too many names

	Recording recording.Stats
	Tracing   tracing.Stats
}

// Start starts the flight recorder, the bridge and its metrics, and makes a provider that records
// every span the global one. With no option and no global provider it records locally, and needs no server.
//
// Call it before anything else sets the global provider, or in place of that: OpenTelemetry binds each
// tracer that is taken early to the first provider that is set. ctx governs only the call. If Start
// fails it has changed nothing. It fails if an earlier one has yet to be shut down.
func Start(ctx context.Context, options ...Option) (*Fermata, error) {
	starting.Lock()
	defer starting.Unlock()
	f, err := start(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("fermata: %w", err)
	}
	return f, nil
}

func start(ctx context.Context, options []Option) (*Fermata, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	if c.disabled {
		return startDisabled(ctx, c)
	}
	provider, err := capture.New(c.capture)
	if err != nil {
		return nil, err
	}
	f := &Fermata{provider: provider, capture: provider, sdk: provider.SDK()}
	f.bridge, err = tracing.Start(slices.Insert(c.tracing, 0, tracing.WithTracerProvider(provider.ForBridge()))...)
	if err != nil {
		return nil, err
	}
	f.recorder, err = recording.Start(slices.Insert(c.recording, 0, recording.WithResource(provider.Resource()), recording.WithGoTrace(true))...)
	if err != nil {
		return nil, errors.Join(err, f.bridge.Close(ctx))
	}
	f.handler = sync.OnceValue(func() http.Handler { return inspect.Handler(f.recorder, c.inspect...) })
	provider.Start()
	return f, nil
}

// startDisabled sets up what the host would have had without Fermata.
func startDisabled(ctx context.Context, c *config) (*Fermata, error) {
	recorder, err := recording.Start(recording.WithSettings(events.Settings{}))
	if err != nil {
		return nil, err
	}
	f := &Fermata{provider: c.capture.Wrapped, recorder: recorder, handler: func() http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "Fermata is switched off by "+disabledVariable, http.StatusNotFound)
		})
	}}
	if c.capture.BuildsSDK {
		f.sdk = sdktrace.NewTracerProvider(c.capture.SDK...)
		f.provider = f.sdk
	}
	if f.provider == nil || capture.IsUnset(f.provider) {
		f.provider = otel.GetTracerProvider()
	} else {
		otel.SetTracerProvider(f.provider)
	}
	return f, recorder.Close(context.WithoutCancel(ctx))
}

// TracerProvider returns the provider that Start made the global one.
func (f *Fermata) TracerProvider() trace.TracerProvider { return f.provider }

// Recorder returns the flight recorder. If Fermata is switched off, that is closed and empty.
func (f *Fermata) Recorder() *recording.Recorder { return f.recorder }

// Handler returns the live page, to be mounted under a prefix that ends in a slash. Requests need the
// token that package [inspect] describes.
func (f *Fermata) Handler() http.Handler { return f.handler() }

// Stats returns the counts so far.
func (f *Fermata) Stats() Stats {
	if f.capture == nil {
		return Stats{}
	}
	c := f.capture.Stats()
	return Stats{c.Notable, c.Exported, c.LeftOut, c.SpansLeftOut, c.Shortened, c.Untracked, c.Unnamed, f.recorder.Stats(), f.bridge.Stats()}
}

// Flush waits until all that ended before the call is in the recorder's directory, and has been
// exported by an SDK that Start built or been given to any other provider. A ctx that has already
// ended gives it five seconds.
func (f *Fermata) Flush(ctx context.Context) error {
	var steps []step
	if f.capture != nil {
		steps = append(steps, f.capture.Flush, f.bridge.Flush)
	}
	if f.sdk != nil {
		steps = append(steps, f.sdk.ForceFlush)
	}
	return finish(ctx, "Flush", f.recorder.Flush, steps)
}

// Shutdown exports the notable requests that have ended, closes the bridge and the recorder, and shuts
// down an SDK that Start built. Call it before the Shutdown of any other provider. A ctx that has already
// ended, as a signal's has, gives it five seconds. It may be called more than once.
func (f *Fermata) Shutdown(ctx context.Context) error {
	var steps []step
	if f.capture != nil {
		steps = append(steps, f.capture.Close, f.bridge.Close)
	}
	if f.sdk != nil {
		steps = append(steps, f.sdk.Shutdown)
	}
	return finish(ctx, "Shutdown", f.recorder.Close, steps)
}

type step func(context.Context) error

// finish takes the steps toward the backend in order, and the recorder's meanwhile, so that neither
// a backend nor a disk that hangs uses up the other's time. Each of those steps but the last has half
// of the time that is left, so that the SDK still sends the spans that it has.
func finish(ctx context.Context, what string, recorder step, backend []step) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastChance)
		defer cancel()
	}
	recorded := make(chan error, 1)
	go func() { recorded <- recorder(ctx) }()
	var errs []error
	for i, step := range backend {
		if i < len(backend)-1 {
			errs = append(errs, step.inHalfOf(ctx))
		} else {
			errs = append(errs, step.until(ctx))
		}
	}
	if err := errors.Join(append(errs, <-recorded)...); err != nil {
		return fmt.Errorf("fermata: %s: %w", what, err)
	}
	return nil
}

func (s step) inHalfOf(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return s(ctx)
}

// until returns soon after ctx ends even if the step does not: the SDK's simple processor waits for its exporter whatever ctx says.
func (s step) until(ctx context.Context) error {
	const grace = 100 * time.Millisecond // for a step's own error, which says more
	result := make(chan error, 1)
	go func() { result <- s(ctx) }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(grace):
		return ctx.Err()
	}
}
