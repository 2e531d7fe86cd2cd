package analysis_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	gotrace "runtime/trace"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

// traceOf returns a plain Go trace of fn.
func traceOf(t *testing.T, fn func()) []byte {
	var data bytes.Buffer
	require.NoError(t, gotrace.Start(&data))
	fn()
	gotrace.Stop()
	return data.Bytes()
}

func inTask(fn func()) {
	_, task := gotrace.NewTask(bg, "job")
	defer task.End()
	fn()
}

func readTimeline(t *testing.T, data []byte) *timeline.Timeline {
	line, err := timeline.Read(bg, bytes.NewReader(data), "", nil)
	require.NoError(t, err)
	return line
}

func requestOf(task timeline.Task) *critical.Request {
	return &critical.Request{Interval: task.Interval, Goroutine: task.Goroutine, EndGoroutine: task.EndGoroutine}
}

// A program is what the goroutines of a random one share.
type program struct {
	locks      [3]sync.RWMutex
	pools      [2]tokens
	goroutines sync.WaitGroup
}

// run takes a few random steps. It takes only the locks from firstLock on, and no pool without a timeout, so it always ends.
func (p *program) run(seed uint64, depth, firstLock int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range 1 + random.IntN(3) {
		short, next, lock := time.Duration(random.IntN(1500))*time.Microsecond, random.Uint64(), firstLock+random.IntN(2)
		inner := func() { p.run(next, depth-1, firstLock) }
		switch step := random.IntN(9); {
		case step == 0:
			rank(short / 4)
		case depth == 0 || step == 1 || step <= 3 && lock >= len(p.locks):
			time.Sleep(short)
		case step == 2:
			p.locks[lock].Lock()
			p.run(next, depth-1, lock+1)
			p.locks[lock].Unlock()
		case step == 3:
			p.locks[lock].RLock()
			p.run(next, depth-1, lock+1)
			p.locks[lock].RUnlock()
		case step <= 5:
			ctx, cancel := context.WithTimeout(bg, 2*short)
			p.pools[step-4].use(ctx, inner)
			cancel()
		case step == 6:
			var both sync.WaitGroup
			both.Go(inner)
			both.Go(func() { p.run(next+1, depth-1, firstLock) })
			both.Wait()
		case step == 7:
			done := make(chan struct{})
			p.goroutines.Go(func() { inner(); close(done) })
			select {
			case <-done:
			case <-time.After(2 * short):
			}
		default:
			p.goroutines.Go(inner)
		}
	}
}

func runRandomProgram(seed uint64) {
	p := &program{pools: [2]tokens{make(tokens, 1), make(tokens, 2)}}
	for i := range uint64(8) {
		p.goroutines.Go(func() { inTask(func() { p.run(seed<<8+i, 3, 0) }) })
	}
	p.goroutines.Wait()
}

func describePaths(t *testing.T, data []byte) (words []string) {
	line := readTimeline(t, data)
	process := critical.NewProcess(line, nil, nil)
	require.Len(t, line.Tasks, 8)
	for _, task := range line.Tasks {
		steps := process.Path(requestOf(task))
		var sum float64
		for _, step := range steps {
			assert.Positive(t, step.Time)
			assert.True(t, step.Start >= task.Start && step.End <= task.End)
			assert.NotEqual(t, critical.Untraced, step.Kind, "the trace has all of it, so the walk must have gone round in circles")
			sum += step.Time
		}
		assert.InDelta(t, task.Length(), sum, 1)
		for _, f := range process.Findings(steps) {
			words = append(words, fmt.Sprint(f.Key, f.Time, f.Place.Function(), f.Holder.Function(), f.Waiters, f.Users.Place.Function()))
		}
	}
	return words
}

func TestPathsOfRandomPrograms(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			data := traceOf(t, func() { runRandomProgram(seed) })
			first := describePaths(t, data)
			assert.Equal(t, first, describePaths(t, data))
		})
	}
}

func TestVerdictsOfRandomProgramsRepeat(t *testing.T) {
	s := serve(t, fermata.WithSlow(time.Millisecond))
	p := &program{pools: [2]tokens{make(tokens, 1), make(tokens, 2)}}
	for seed := range uint64(40) {
		p.goroutines.Go(func() { s.request(func(context.Context) { p.run(seed, 3, 0) }) })
	}
	p.goroutines.Wait()
	assert.NotEmpty(t, explain(t, s.dump(), analysis.Question{Top: 100}))
}

func TestWhatTheKernelWithheld(t *testing.T) {
	line := readTimeline(t, traceOf(t, func() { inTask(func() { rank(delay) }) }))
	line.Silences = nil // which a busy machine really makes
	task := line.Tasks[0]
	length := time.Duration(task.Length())
	for _, test := range []struct {
		name  string
		usage critical.Usage
		want  critical.Kind
	}{
		{"nothing", critical.Usage{CPU: length}, critical.Computing},
		{"a little", critical.Usage{CPU: length * 8 / 10}, critical.Computing},
		{"not known", critical.Usage{}, critical.Computing},
		{"others in its cgroup were throttled", critical.Usage{CPU: length, Throttled: length}, critical.Computing},
		{"by a quota", critical.Usage{CPU: length / 10, Throttled: length}, critical.Throttled},
		{"for other programs", critical.Usage{CPU: length / 10}, critical.Starved},
	} {
		test.usage.Interval = task.Interval
		process := critical.NewProcess(line, nil, []critical.Usage{test.usage})
		findings := slices.DeleteFunc(process.Findings(process.Path(requestOf(task))), func(f *critical.Finding) bool { return f.Kind == critical.Runnable })
		assert.Equal(t, test.want, findings[0].Kind, test.name)
	}
}

func TestASleeperIsNotThrottled(t *testing.T) {
	line := readTimeline(t, traceOf(t, func() { inTask(func() { culprit(delay) }) }))
	task := line.Tasks[0]
	process := critical.NewProcess(line, nil, []critical.Usage{{Interval: task.Interval, CPU: time.Microsecond, Throttled: delay}})
	assert.Equal(t, critical.Sleeping, process.Findings(process.Path(requestOf(task)))[0].Kind)
}

// holdUp has a request wait for a mutex.
func (s *service) holdUp() analysis.TraceID {
	var st store
	s.start(func(ready func()) { st.rebuild(ready, func() { culprit(delay) }) })
	return s.request(func(context.Context) { st.read() })
}

func TestATimelineThatSlides(t *testing.T) {
	s := serve(t)
	for range 8 {
		s.holdUp()
		s.file() // which ends a generation
	}
	src := s.dump()
	whole := explain(t, src, analysis.Question{Top: 10})
	defer func(old int) { *analysis.MaxTimeline = old }(*analysis.MaxTimeline)
	*analysis.MaxTimeline = 1
	slid := explain(t, src, analysis.Question{Top: 10})
	require.Len(t, slid, len(whole))
	assert.Equal(t, whole[0].Verdict, slid[0].Verdict)
	assert.Equal(t, 8, slid[0].Incident.Requests)
}

// alter returns the recording with each generation of its Go trace changed, and its checksums right.
func alter(t *testing.T, file []byte, change func(*format.TracePiece, []byte) []byte) *source.Source {
	src := source.Bytes("memory", file)
	var chunks []format.Chunk
	src.OnGoTrace = func(p format.TracePiece) {
		data, err := p.Bytes()
		require.NoError(t, err)
		data = change(&p, data)
		chunks = append(chunks, format.TraceChunks(p, data)...)
	}
	var records []event.Record
	var ids []event.ID
	require.NoError(t, src.Each(bg, func(r event.Record) bool {
		records, ids = append(records, r.Clone()), append(ids, src.EventID)
		return true
	}))
	require.NotEmpty(t, chunks)
	var altered bytes.Buffer
	_, err := format.Write(&altered, src.Runs[0], func(yield func(event.Record, event.ID) bool) {
		for i, r := range records {
			yield(r, ids[i])
		}
	}, chunks...)
	require.NoError(t, err)
	return source.Bytes("altered", altered.Bytes())
}

func TestATraceThatIsTooNew(t *testing.T) {
	s := serve(t)
	url := s.peer("", func() { time.Sleep(delay) })
	unknown, known := s.holdUp(), s.request(func(ctx context.Context) { s.fetch(ctx, "GET /prices", url) })
	src := alter(t, s.file(), func(p *format.TracePiece, data []byte) []byte {
		p.Header = "go 1.99 trace\x00\x00\x00"
		return data
	})
	finding{analysis.Unknown, `a later Go may have written.*latest release`}.check(t, explain(t, src, analysis.Question{Trace: unknown})[0])
	e := explain(t, src, analysis.Question{Trace: known})[0]
	finding{analysis.SlowCall, `GET /prices`}.check(t, e)
	assert.Regexp(t, `a later Go may have written`, e.Caveats)
}

func TestDamagedTraces(t *testing.T) {
	s := serve(t)
	s.Go(func() { runRandomProgram(1) })
	id := s.holdUp()
	file := s.file()
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		src := alter(t, file, func(_ *format.TracePiece, data []byte) []byte {
			for range 1 + random.IntN(3) {
				data[random.IntN(len(data))] = byte(random.IntN(1 << (1 + random.IntN(8))))
			}
			return data[:len(data)-random.IntN(2)*random.IntN(2)*random.IntN(len(data))]
		})
		assert.Equal(t, id, explain(t, src, analysis.Question{Trace: id})[0].Trace, "seed %d", seed)
	}
}
