package recording

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/event/settings"
	_ "github.com/fermata-go/fermata/internal/event/sources/cpuprofile" // defines profile.cpu
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

// syncPeriod is how often the clock's scale is noted, so that a record that waits in the
// ring for an hour is converted by the scale of its own time.
const syncPeriod = 250 * time.Millisecond

// A Recorder keeps the latest events. Its methods are safe from any goroutine.
type Recorder struct {
	ring       *event.Sink
	maxAge     time.Duration
	stream     *stream // nil without a directory
	triggers   []*trigger
	keeper     *keeper
	goTracer   *goTracer     // nil without one
	ownEvents  atomic.Uint64 // that only dumps have
	unregister func()        // ends the saving of failures' evidence
	dumps      atomic.Uint64
	failures   atomic.Uint64

	mu          sync.Mutex
	info        format.Info       // whose From is the start
	lasting     settings.Settings // from Start or SetSettings
	temporaries []*temporary      // oldest first
	inForce     settings.Settings
	scales      []*clock.Scale
	closedAt    clock.Ticks

	closing chan struct{}
	done    chan struct{}
	once    sync.Once
}

// Stats counts a recorder's work. With a directory, each event that was recorded is either
// streamed or unstreamed once Close has finished.
type Stats struct {
	Recorded   uint64 // events written to the ring, whether or not they are still there
	Dropped    uint64 // events that the ring had no place for
	Streamed   uint64 // events written to the directory
	Unstreamed uint64 // events that will not be: the writer fell behind, or the disk failed
	Dumps      uint64 // written by triggers
	DiskErrors uint64

	Kept        uint64 // notable requests whose events are kept beside the ring now
	KeptEvicted uint64 // and those that have made room for others
}

// Start turns events on and begins to record them.
func Start(options ...Option) (*Recorder, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, fmt.Errorf("recording: %w", err)
	}
	r := &Recorder{
		ring: event.NewRing(c.maxBytes), maxAge: c.maxAge, scales: []*clock.Scale{clock.Sync()},
		closing: make(chan struct{}), done: make(chan struct{}), unregister: func() {},
	}
	r.info = newInfo(r.timeOf(clock.Now()))
	for _, t := range c.triggers {
		if err := os.MkdirAll(t.dir, 0o700); err != nil {
			return nil, fmt.Errorf("recording: %w", err)
		}
	}
	r.lasting, r.info.Resource = c.settings, c.resource
	r.describe(c.settings)
	if c.goTrace {
		r.goTracer, r.info.GoTrace = startGoTracer(r.info.ID, c.maxBytes)
		r.info.GoTrace = cmp.Or(r.info.GoTrace, format.GoTraceOn)
	}
	r.keeper = startKeeper(r, c.maxBytes)
	if c.dir != nil {
		r.stream, err = startStream(r, *c.dir, c.dirLimit)
		if err != nil {
			r.goTracer.close()
			return nil, errors.Join(fmt.Errorf("recording: %w", err), r.keeper.pump.Close(context.Background()))
		}
	}
	r.ring.Select(c.settings.Select)
	for _, t := range c.triggers {
		r.triggers = append(r.triggers, startTrigger(r, t))
	}
	if r.stream != nil || len(r.triggers) > 0 {
		r.unregister = evidence.Register(func(ctx context.Context) { _ = r.flush(ctx, event.Flushed) }) // a failure is logged, and counted
	}
	go r.keepTime()
	return r, nil
}

func newInfo(start time.Time) format.Info {
	host, _ := os.Hostname() // it is only a label
	info := format.Info{
		ID: rand.Text(), Host: host, PID: os.Getpid(), Clock: clock.Source(), From: start,
		Go: runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Module = build.Main.Path
	}
	if len(os.Args) > 0 {
		info.Program = filepath.Base(os.Args[0]) // arguments may hold secrets
	}
	return info
}

func (r *Recorder) keepTime() {
	defer close(r.done)
	ticker := time.NewTicker(syncPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.syncScales()
			r.ring.ReportLosses()
		case <-r.closing:
			r.ring.AwaitSources()
			_ = r.keeper.pump.Close(context.Background()) // fails only when its context ends
			r.goTracer.close()
			r.syncScales()
			r.mu.Lock()
			defer r.mu.Unlock()
			r.closedAt = clock.Now()
			return
		}
	}
}

// syncScales notes the current scale, and forgets those that only expired records need.
func (r *Recorder) syncScales() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closedAt != 0 {
		return
	}
	scale := clock.Sync()
	if scale != r.scales[len(r.scales)-1] {
		r.scales = append(r.scales, scale)
	}
	for oldest := clock.Now() - scale.Ticks(r.maxAge); len(r.scales) > 1 && r.scales[1].Anchor() < oldest; {
		r.scales = r.scales[1:]
	}
}

// timeOf converts by the scale of t's time. The caller holds mu.
func (r *Recorder) timeOf(t clock.Ticks) time.Time {
	i := slices.IndexFunc(r.scales[1:], func(s *clock.Scale) bool { return s.Anchor() > t })
	if i < 0 {
		i = len(r.scales) - 1
	}
	return time.Unix(0, r.scales[i].UnixNano(t)).UTC()
}

func (r *Recorder) currentInfo() format.Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	info := r.info
	info.Processors = runtime.GOMAXPROCS(0)
	return info
}

// Flush waits until the events emitted before the call are in the directory of [WithDir], and any
// dump that they trigger is written, and syncs those files. Its error says if the disk failed, or
// ctx ended first. A ctx that has already ended gives it a second.
func (r *Recorder) Flush(ctx context.Context) error {
	ctx, cancel := event.Closing(ctx)
	defer cancel()
	return r.flush(ctx, event.Durable)
}

func (r *Recorder) flush(ctx context.Context, urgency event.Urgency) error {
	errs := []error{r.keeper.pump.Flush(ctx, urgency)}
	if r.stream != nil {
		if urgency == event.Durable {
			r.goTracer.flush()
		}
		errs = append(errs, r.stream.pump.Flush(ctx, urgency))
	}
	for _, t := range r.triggers {
		errs = append(errs, t.pump.Flush(ctx, urgency))
	}
	if wake.Closed(r.closing) { // the last events are written by Close, which may still be at work
		return r.Close(ctx)
	}
	return errors.Join(errs...)
}

// Stats returns the counts so far.
func (r *Recorder) Stats() Stats {
	s := Stats{Dumps: r.dumps.Load(), DiskErrors: r.failures.Load(), Kept: r.keeper.count(), KeptEvicted: r.keeper.evicted.Load()}
	s.Recorded, s.Dropped = r.ring.Counts()
	if r.stream != nil {
		s.Streamed, s.Unstreamed = r.stream.counts()
	}
	return s
}

// Close turns the recorder's events off and finishes its files, unless ctx ends first.
// Its error includes the last disk error, if there was any. It may be called more than once.
// A ctx that has already ended gives it a second.
func (r *Recorder) Close(ctx context.Context) error {
	ctx, cancel := event.Closing(ctx)
	defer cancel()
	r.once.Do(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.endTemporaries()
		r.ring.Select(nil)
		close(r.closing)
	})
	defer r.unregister()
	var errs []error
	select {
	case <-r.done:
	case <-ctx.Done():
		errs = append(errs, fmt.Errorf("recording: Close: %w", ctx.Err()))
	}
	if r.stream != nil {
		errs = append(errs, r.stream.close(ctx))
	}
	for _, t := range r.triggers {
		errs = append(errs, t.close(ctx))
	}
	return errors.Join(errs...)
}
