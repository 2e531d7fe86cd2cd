package recording

import (
	"log/slog"
	"maps"
	"runtime/trace"
	"slices"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/event/gotrace"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
)

// windowTime is how long Go keeps its latest trace. Tests shorten it.
var windowTime = 10 * time.Second

const (
	// windowBytes is how much of its latest trace Go keeps, if that is less than windowTime's.
	windowBytes = 16 << 20

	// heartbeat is how often the tracer's goroutine wakes. That is in the trace, so a longer silence
	// shows that the process was frozen, even if it had nothing to do but wait.
	heartbeat = 20 * time.Millisecond
	// snapshotGap bounds the cost of reading Go's window, each time of which starts a generation.
	snapshotGap = 2 * time.Second
	// afterwards is how much is kept past a request's end. Whoever held a pool shows only on letting go.
	afterwards = 500 * time.Millisecond
	// beforehand takes in the generation before a request's first, which has the stacks of the waits that had begun.
	beforehand = 1100 * time.Millisecond
	// maxStretches bounds those that are kept, and those that are due.
	maxStretches = 4096
)

// A goTracer runs Go's flight recorder, and keeps the stretches of its trace around slow requests.
// A nil one does nothing.
type goTracer struct {
	recorderID string
	limit      int // compressed bytes
	closing    chan struct{}
	done       chan struct{}

	reading sync.Mutex            // it comes before mu
	flight  *trace.FlightRecorder // nil once it has stopped; guarded by reading
	final   []*generation         // Go's window when it stopped; guarded by reading

	mu          sync.Mutex
	due         []stretch // not all of whose generations have been read
	stretches   []stretch // oldest first
	generations map[uint64]*generation
	window      time.Duration // how far back Go's window went at the last reading
}

// A stretch is the time around slow requests of one kind.
type stretch struct {
	kind     catalog.NotableKind
	from, to time.Time
}

func (s stretch) overlaps(g gotrace.Generation) bool {
	return !g.To.Before(s.from) && !g.From.After(s.to)
}

type generation struct {
	gotrace.Generation
	chunks   []format.Chunk // never changed
	bytes    int
	streamed bool // guarded by the tracer's mu
}

// startGoTracer returns nil, and the reason for the recording's info, if Go's flight recorder is taken.
func startGoTracer(recorderID string, ringBytes int64) (*goTracer, string) {
	if clock.IsFake(time.Now()) { // Go's reader of the trace would keep the bubble's time from moving
		return nil, "the recorder was started in a testing/synctest bubble"
	}
	flight := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: windowTime, MaxBytes: windowBytes})
	if err := flight.Start(); err != nil {
		slog.Warn("fermata: Go allows one flight recorder, and this process has one already, so Fermata does without; "+
			"slow requests are explained from their spans alone", "error", err)
		return nil, "the process had a trace.FlightRecorder of its own, and Go allows only one"
	}
	goroutine.Prepare() // for task.run
	t := &goTracer{
		recorderID: recorderID, limit: int(min(2*ringBytes, maxKeptBytes)), flight: flight, generations: map[uint64]*generation{},
		closing: make(chan struct{}), done: make(chan struct{}),
	}
	go t.run()
	return t, ""
}

func (t *goTracer) run() {
	defer close(t.done)
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var last time.Time
	for {
		select {
		case <-ticker.C:
			if time.Since(last) >= t.gap() && t.isDue(time.Now()) {
				t.read(false)
				last = time.Now()
			}
		case <-t.closing:
			t.stop()
			return
		}
	}
}

// gap returns how long to leave between readings. A busy process fills Go's window in a second or two, and
// after a whole snapshotGap a stretch would have left it.
func (t *goTracer) gap() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(max(t.window/3, afterwards), snapshotGap)
}

func (t *goTracer) stop() {
	final := t.read(true)
	t.reading.Lock()
	defer t.reading.Unlock()
	t.flight.Stop()
	t.flight, t.final = nil, final
}

// want asks for the stretch around a slow request to be kept.
func (t *goTracer) want(kind catalog.NotableKind, start, end time.Time) {
	if t == nil {
		return
	}
	wanted := stretch{kind, start.Add(-beforehand), end.Add(afterwards)}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.due {
		if s := &t.due[i]; s.kind == kind && s.to.Sub(wanted.to).Abs() < afterwards && s.from.Sub(wanted.from).Abs() < afterwards {
			return // it lacks at most some of the margins, which the analysis can do without
		}
	}
	if len(t.due) < maxStretches {
		t.due = append(t.due, wanted)
	}
}

// isDue reports whether a stretch has ended by the given time, and has yet to be read.
func (t *goTracer) isDue(by time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.due, func(s stretch) bool { return s.to.Before(by) })
}

// flush keeps what there is of the stretches that are due.
func (t *goTracer) flush() {
	if t != nil && t.isDue(time.Now().Add(2*afterwards)) {
		t.read(false)
	}
}

// read keeps the generations in Go's window that are due. With whole, it returns all in the window.
func (t *goTracer) read(whole bool) (window []*generation) {
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.flight == nil {
		return t.final
	}
	began := time.Now()
	oldest := began
	splitter := gotrace.Splitter{Found: func(found gotrace.Generation, data []byte) {
		if found.From.Before(oldest) {
			oldest = found.From
		}
		t.mu.Lock()
		g, due := t.generations[found.Number], slices.ContainsFunc(t.due, func(s stretch) bool { return s.overlaps(found) })
		t.mu.Unlock()
		if g == nil && (whole || due) {
			g = t.compress(found, data)
		}
		if due {
			t.mu.Lock()
			t.generations[found.Number] = g
			t.mu.Unlock()
		}
		if whole {
			window = append(window, g)
		}
	}}
	_, _ = t.flight.WriteTo(&splitter) // it fails only if the writer does, or for two calls at once
	splitter.Close(began.Add(-windowTime), began)
	t.settle(oldest, began)
	return window
}

func (t *goTracer) compress(found gotrace.Generation, data []byte) *generation {
	gotrace.RewriteTexts(data, catalog.RecordedName) // the SDK names a task for each span that it samples
	g := &generation{Generation: found, chunks: format.TraceChunks(format.TracePiece{Recorder: t.recorderID, Generation: found, Heartbeat: heartbeat}, data)}
	for _, chunk := range g.chunks {
		g.bytes += len(chunk)
	}
	return g
}

// settle follows a reading of the window from oldest until read. It takes the stretches that have ended
// off the list of those due, and lets go of what does not fit.
func (t *goTracer) settle(oldest, read time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.window = read.Sub(oldest)
	var due []stretch
	for _, s := range t.due {
		if s.to.Before(read) {
			t.stretches = append(t.stretches, s)
		} else {
			due = append(due, s)
		}
	}
	t.due = due
	var kept map[uint64]*generation
	kept, t.stretches = t.within(t.limit)
	t.generations = kept
}

// within returns the generations that are most worth keeping and fit in so many bytes, and the finished
// stretches that have any of them. The latest of each kind come first. It needs t.mu.
func (t *goTracer) within(limit int) (kept map[uint64]*generation, stretches []stretch) {
	all, kept := slices.Concat(t.stretches, t.due), map[uint64]*generation{}
	ordered := sortedGenerations(t.generations)
	keeps := make([]bool, len(all))
	for rank, i := range byVariety(len(all), func(i int) (catalog.NotableKind, int) { return all[i].kind, 1 }) {
		first, _ := slices.BinarySearchFunc(ordered, all[i].from, func(g *generation, from time.Time) int { return g.To.Compare(from) })
		own := ordered[first:]
		if end := slices.IndexFunc(own, func(g *generation) bool { return !all[i].overlaps(g.Generation) }); end >= 0 {
			own = own[:end]
		}
		for _, g := range slices.Backward(own) { // a request's end says the most
			if kept[g.Number] == nil && g.bytes > limit || rank >= maxStretches {
				break
			}
			if kept[g.Number] == nil {
				kept[g.Number], limit = g, limit-g.bytes
			}
			keeps[i] = true
		}
	}
	for i, s := range t.stretches {
		if keeps[i] {
			stretches = append(stretches, s)
		}
	}
	return kept, stretches
}

func sortedGenerations(byNumber map[uint64]*generation) (sorted []*generation) {
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		sorted = append(sorted, byNumber[number])
	}
	return sorted
}

// chunks returns at most so many bytes of the kept stretches that ended from oldest on, and Go's window if that is asked for.
func (t *goTracer) chunks(limit int, oldest int64, withWindow bool) (chunks []format.Chunk) {
	if t == nil {
		return nil
	}
	var window []*generation
	if withWindow {
		window = t.read(true)
	}
	t.mu.Lock()
	kept, _ := t.within(min(limit, t.limit))
	t.mu.Unlock()
	for _, g := range window {
		kept[g.Number] = g
	}
	for _, g := range sortedGenerations(kept) {
		if g.To.UnixNano() >= oldest {
			chunks = append(chunks, g.chunks...)
		}
	}
	return chunks
}

// takeUnstreamed returns the chunks of the generations that have been kept since the last call.
func (t *goTracer) takeUnstreamed() (chunks []format.Chunk) {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range sortedGenerations(t.generations) {
		if !g.streamed {
			g.streamed, chunks = true, append(chunks, g.chunks...)
		}
	}
	return chunks
}

// close returns once Go's flight recorder has stopped. It is called once.
func (t *goTracer) close() {
	if t != nil {
		close(t.closing)
		<-t.done
	}
}
