package analysis_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/runtime"
)

// Each scene has a culprit, which the verdict must name, and most have an innocent, which it must not.

func culprit(d time.Duration)  { time.Sleep(d) }
func innocent(d time.Duration) { time.Sleep(d) }

// A shard is locked at one place by all.
type shard struct{ mu sync.Mutex }

func (s *shard) with(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// A store is locked through wrappers.
type store struct{ mu sync.Mutex }

func (s *store) lock()   { s.mu.Lock() }
func (s *store) unlock() { s.mu.Unlock() }

func (s *store) read() {
	s.lock()
	defer s.unlock()
}

func (s *store) innocentTouch() {
	s.lock()
	innocent(time.Millisecond)
	s.unlock()
}

func (s *store) rebuild(ready func(), work func()) {
	s.lock()
	ready()
	work()
	s.unlock()
}

// A condPool is a pool that is built on sync.Cond.
type condPool struct {
	cond *sync.Cond
	free int
}

func (p *condPool) get() {
	p.cond.L.Lock()
	defer p.cond.L.Unlock()
	for p.free == 0 {
		p.cond.Wait()
	}
	p.free--
}

func (p *condPool) put() {
	p.cond.L.Lock()
	defer p.cond.L.Unlock()
	p.free++
	p.cond.Signal()
}

func (p *condPool) export(ready func()) {
	p.get()
	ready()
	culprit(delay)
	p.put()
}

func (p *condPool) innocentQuery() {
	p.get()
	innocent(time.Millisecond)
	p.put()
}

func (p *condPool) query() {
	p.get()
	p.put()
}

// A tokens is a pool that is built on a channel.
type tokens chan struct{}

func (p tokens) use(ctx context.Context, fn func()) {
	select {
	case p <- struct{}{}:
		fn()
		<-p
	case <-ctx.Done():
	}
}

type account struct{ mu sync.Mutex }

func (a *account) balance() {
	a.mu.Lock()
	defer a.mu.Unlock()
}

func (a *account) audit(ready func(), until <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ready()
	<-until
}

func debit(from, to *account, between func()) {
	from.mu.Lock()
	between()
	to.mu.Lock()
}

func credit(from, to *account, between func()) {
	to.mu.Lock()
	between()
	from.mu.Lock()
}

func awaitWithKeepalive(answer <-chan struct{}) {
	tick := time.NewTicker(delay * 2 / 7)
	defer tick.Stop()
	for {
		select {
		case <-answer:
			return
		case <-tick.C:
		}
	}
}

func awaitWithTimeout(d, timeout time.Duration) {
	answer := make(chan struct{})
	go func() { culprit(d); close(answer) }()
	select {
	case <-answer:
	case <-time.After(timeout):
	}
}

func batch(jobs <-chan chan struct{}, size int, longest time.Duration, over <-chan struct{}) {
	var waiting []chan struct{}
	for timer := time.After(longest); timer != nil && len(waiting) < size; {
		select {
		case job := <-jobs:
			waiting = append(waiting, job)
		case <-timer:
			timer = nil
		}
	}
	for _, job := range waiting {
		close(job)
	}
	<-over
}

func submit(jobs chan<- chan struct{}) {
	done := make(chan struct{})
	jobs <- done
	<-done
}

func purge(over *atomic.Bool) {
	for !over.Load() {
		goruntime.GC()
	}
}

// getUntil makes a call that ends with its context.
func getUntil(ctx context.Context, url string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) // the URL is a test server's
	if response, err := http.DefaultClient.Do(request); err == nil {
		response.Body.Close()
	}
}

// inProgress starts a request that is not waited for.
func (s *service) inProgress(fn func()) analysis.TraceID {
	id := make(chan analysis.TraceID)
	s.Go(func() {
		s.request(func(ctx context.Context) {
			id <- analysis.TraceID(trace.SpanContextFromContext(ctx).TraceID())
			fn()
		})
	})
	return <-id
}

// peer starts a server. With a name, its requests have spans.
func (s *service) peer(name string, fn func()) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if name == "" {
			fn()
			return
		}
		s.span(propagation.TraceContext{}.Extract(bg, propagation.HeaderCarrier(r.Header)), name, trace.SpanKindServer, func(context.Context) { fn() })
	}))
	s.Cleanup(server.Close)
	return server.URL
}

func (s *service) fetch(ctx context.Context, name, url string) (call trace.SpanContext) {
	s.span(ctx, name, trace.SpanKindClient, func(ctx context.Context) {
		call = trace.SpanContextFromContext(ctx)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		require.NoError(s, err)
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	})
	return call
}

func TestCausesInGoTrace(t *testing.T) {
	for _, test := range []struct {
		name  string
		plant func(*service) analysis.TraceID
		finding
	}{
		{"hung on a mutex whose holder is stuck", func(s *service) analysis.TraceID {
			var a account
			s.start(func(ready func()) { a.audit(ready, s.over) })
			defer time.Sleep(delay)
			return s.inProgress(a.balance)
		}, finding{analysis.Lock, `so far waiting for a mutex in \S+balance.*may be \S+audit`}},

		{"hung on a wrapped mutex whose holder is stuck", func(s *service) analysis.TraceID {
			var st store
			s.start(func(ready func()) { st.rebuild(ready, func() { <-s.over }) })
			defer time.Sleep(delay)
			return s.inProgress(st.read)
		}, finding{analysis.Lock, `so far waiting for a mutex in .*read.*may be .*rebuild`}},

		{"hung behind a holder that is stuck in the same function", func(s *service) analysis.TraceID {
			var a shard
			s.start(func(ready func()) { a.with(func() { ready(); <-s.over }) })
			defer time.Sleep(delay)
			return s.inProgress(func() { a.with(func() {}) })
		}, finding{analysis.Lock, `\. \S+with .*seems to hold it, and was waiting to receive`}},

		{"sharded mutexes behind wrappers", func(s *service) analysis.TraceID {
			var a, b store
			for range 3 {
				s.Go(func() {
					for range 60 {
						b.innocentTouch()
					}
				})
			}
			s.start(func(ready func()) { a.rebuild(ready, func() { culprit(delay) }) })
			return s.request(func(context.Context) { a.read() })
		}, finding{analysis.Lock, `\. \S+rebuild .*held it, and was sleeping in \S+culprit`}},

		{"hung on one shard, while another's holder is stuck", func(s *service) analysis.TraceID {
			var a, b shard
			s.start(func(ready func()) { b.with(func() { ready(); innocent(2 * delay) }) })
			var over atomic.Bool
			s.Cleanup(func() { over.Store(true) })
			s.start(func(ready func()) { a.with(func() { ready(); spin(&over) }) })
			defer time.Sleep(delay)
			return s.inProgress(func() { a.with(func() {}) })
		}, finding{analysis.Lock, `so far waiting for a mutex`}},

		{"a deadlock of two", func(s *service) analysis.TraceID {
			var a, b account
			var both sync.WaitGroup
			both.Add(2)
			between := func() { both.Done(); both.Wait() }
			s.Cleanup(func() { a.mu.Unlock(); b.mu.Unlock() })
			s.Go(func() { credit(&a, &b, between) })
			defer time.Sleep(delay)
			return s.inProgress(func() { debit(&a, &b, between) })
		}, finding{analysis.Lock, `so far waiting for a mutex in \S+debit.*credit.*deadlock`}},

		{"http.TimeoutHandler", func(s *service) analysis.TraceID {
			handler := http.TimeoutHandler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { culprit(2 * delay) }), delay, "")
			return s.request(func(ctx context.Context) {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			})
		}, finding{analysis.Sleep, `sleeping in \S+culprit.*gave up`}},

		{"http.TimeoutHandler, in time", func(s *service) analysis.TraceID {
			handler := http.TimeoutHandler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { culprit(delay) }), time.Minute, "")
			return s.request(func(ctx context.Context) {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			})
		}, finding{analysis.Sleep, `sleeping in \S+culprit`}},

		{"a keepalive tick", func(s *service) analysis.TraceID {
			answer := make(chan struct{})
			s.Go(func() { culprit(delay); close(answer) })
			time.Sleep(delay / 20)
			return s.request(func(context.Context) { awaitWithKeepalive(answer) })
		}, finding{analysis.Channel, `awaitWithKeepalive.*sleeping in \S+culprit`}},

		{"a keepalive tick, with a goroutine of its own", func(s *service) analysis.TraceID {
			return s.request(func(context.Context) {
				answer := make(chan struct{})
				s.Go(func() { culprit(delay); close(answer) })
				awaitWithKeepalive(answer)
			})
		}, finding{analysis.Sleep, `sleeping in \S+culprit`}},

		{"a side branch that ends in its sleep", func(s *service) analysis.TraceID {
			return s.request(func(context.Context) {
				var side sync.WaitGroup
				side.Go(func() { innocent(delay / 2) })
				culprit(delay)
				side.Wait()
			})
		}, finding{analysis.Sleep, `sleeping in \S+culprit`}},

		{"a side branch that outlives a wait for a timer", func(s *service) analysis.TraceID {
			return s.request(func(context.Context) {
				go innocent(delay * 3 / 2)
				<-time.After(delay)
			})
		}, finding{analysis.Sleep, `waiting for a timer`}},

		{"a side branch that outlives a timeout", func(s *service) analysis.TraceID {
			return s.request(func(ctx context.Context) {
				go innocent(delay * 3 / 2)
				ctx, cancel := context.WithTimeout(ctx, delay)
				defer cancel()
				<-ctx.Done()
			})
		}, finding{analysis.Timeout, `until its context ended`}},

		{"sharded mutexes", func(s *service) analysis.TraceID {
			var a, b shard
			for range 3 {
				s.Go(func() {
					for range 15 {
						b.with(func() { innocent(delay / 30) })
					}
				})
			}
			s.start(func(ready func()) { a.with(func() { ready(); culprit(delay) }) })
			return s.request(func(context.Context) { a.with(func() {}) })
		}, finding{analysis.Lock, `held it, and was sleeping in \S+culprit`}},

		{"sharded mutexes, in a convoy", func(s *service) analysis.TraceID {
			var a, b shard
			for range 3 {
				s.Go(func() {
					for range 15 {
						b.with(func() { innocent(delay / 30) })
					}
				})
			}
			s.start(func(ready func()) { a.with(func() { ready(); culprit(delay) }) })
			for range 4 {
				s.Go(func() { a.with(func() {}) })
			}
			time.Sleep(delay / 20)
			return s.request(func(context.Context) { a.with(func() {}) })
		}, finding{analysis.Lock, `held it, and was sleeping in \S+culprit`}},

		{"a wrapped mutex, with barging", func(s *service) analysis.TraceID {
			var st store
			s.start(func(ready func()) { st.rebuild(ready, func() { culprit(delay) }) })
			for range 3 {
				s.Go(func() {
					for range 3 {
						st.innocentTouch()
					}
				})
			}
			time.Sleep(delay / 20)
			return s.request(func(context.Context) { st.read() })
		}, finding{analysis.Lock, `read .*rebuild .*held it.*sleeping in \S+culprit.*Do that work in \S+rebuild`}},

		{"a pool on sync.Cond", func(s *service) analysis.TraceID {
			p := &condPool{sync.NewCond(new(sync.Mutex)), 2}
			s.start(p.export)
			s.start(p.export)
			for range 6 {
				s.Go(p.innocentQuery)
			}
			time.Sleep(delay / 20)
			defer s.Wait()
			return s.request(func(context.Context) { p.query() })
		}, finding{analysis.Pool, `export .*held the pool.*sleeping in \S+culprit`}},

		{"a wait for a pool that times out", func(s *service) analysis.TraceID {
			p := make(tokens, 1)
			s.start(func(ready func()) { p.use(bg, func() { ready(); culprit(delay * 3 / 2) }) })
			s.Go(func() { p.use(bg, func() {}) })
			defer s.Wait()
			return s.request(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, delay)
				defer cancel()
				p.use(ctx, func() {})
			})
		}, finding{analysis.Pool, `sleeping in \S+culprit`}},

		{"a wait for a pool that times out, and is the only one", func(s *service) analysis.TraceID {
			p := make(tokens, 1)
			s.start(func(ready func()) { p.use(bg, func() { ready(); culprit(delay * 3 / 2) }) })
			return s.request(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, delay)
				defer cancel()
				p.use(ctx, func() {})
			})
		}, finding{analysis.Timeout, `tokens.use`}},

		{"a hedged call", func(s *service) analysis.TraceID {
			return s.request(func(context.Context) {
				answers := make(chan struct{}, 2)
				go func() { culprit(2 * delay); answers <- struct{}{} }()
				select {
				case <-answers:
					return
				case <-time.After(delay):
				}
				go func() { innocent(delay / 30); answers <- struct{}{} }()
				<-answers
			})
		}, finding{analysis.Sleep, `waiting for a timer.*still in \S+culprit.*may be what it waited for`}},

		{"a timeout, where other requests got their answers", func(s *service) analysis.TraceID {
			ask := func(d, timeout time.Duration) analysis.TraceID {
				return s.request(func(context.Context) { awaitWithTimeout(d, timeout) })
			}
			ask(delay/3, time.Minute)
			return ask(2*delay, delay)
		}, finding{analysis.Sleep, `sleeping in \S+culprit.*gave up`}},

		{"a hedged call whose loser is cancelled", func(s *service) analysis.TraceID {
			urls := []string{s.peer("", func() {}), s.peer("", func() { time.Sleep(2 * delay) })}
			ask := func(first string) analysis.TraceID {
				return s.request(func(ctx context.Context) {
					ctx, cancel := context.WithCancel(ctx)
					defer cancel()
					answers := make(chan struct{}, 2)
					for i, url := range []string{first, urls[0]} {
						go func() {
							s.span(ctx, []string{"GET /primary", "GET /innocent"}[i], trace.SpanKindClient, func(ctx context.Context) { getUntil(ctx, url) })
							answers <- struct{}{}
						}()
						select {
						case <-answers:
							return
						case <-time.After(delay):
						}
					}
				})
			}
			defer time.Sleep(delay / 10) // the loser ends
			ask(s.peer("", func() { time.Sleep(delay / 10) }))
			return ask(urls[1])
		}, finding{analysis.Timeout, `waiting for GET /primary.*gave up`}},

		{"a channel as a lock, which quick holders pass on", func(s *service) analysis.TraceID {
			p := make(tokens, 1)
			s.start(func(ready func()) { p.use(bg, func() { ready(); culprit(delay) }) })
			for range 10 {
				s.start(func(ready func()) { ready(); p.use(bg, func() {}) })
			}
			time.Sleep(delay / 10) // they are ahead in the queue
			return s.request(func(context.Context) { p.use(bg, func() {}) })
		}, finding{analysis.Pool, `sleeping in \S+culprit`}},

		{"a loop of several kinds of step", func(s *service) analysis.TraceID {
			url := s.peer("", func() { time.Sleep(delay / 20) })
			return s.request(func(ctx context.Context) {
				for range 12 {
					s.fetch(ctx, "GET /stock", url)
					culprit(delay / 100)
				}
			})
		}, finding{analysis.ManyCalls, `12 calls of GET /stock.*sleeping 12 times in \S+culprit`}},

		{"a forced collection", func(s *service) analysis.TraceID {
			kept := grow(19)
			defer goruntime.KeepAlive(kept)
			return s.request(func(context.Context) {
				var over atomic.Bool
				time.AfterFunc(delay, func() { over.Store(true) })
				purge(&over)
			})
		}, finding{analysis.Collector, `forced by \S+purge`}},

		{"a slow peer", func(s *service) analysis.TraceID {
			url := s.peer("", func() { time.Sleep(delay) })
			return s.request(func(ctx context.Context) { s.fetch(ctx, "GET /prices", url) })
		}, finding{analysis.SlowCall, `waiting for GET /prices in \S+fetch`}},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := serve(t)
			id := test.plant(s)
			e := explain(t, s.dump(), analysis.Question{Trace: id})[0]
			assert.True(t, e.Traced)
			test.check(t, e)
		})
	}
}

func TestATaskWithNoSpanOnAPlainMutex(t *testing.T) {
	s, rt := serve(t), runtime.New()
	var st store
	s.start(func(ready func()) { st.rebuild(ready, func() { culprit(delay) }) })
	require.NoError(t, rt.Run(bg, "reader", func(*worker) error { st.read(); return nil }))
	require.NoError(t, rt.Close(bg))
	finding{analysis.Lock, `rebuild .*held it.*culprit.*Do that work in \S+rebuild`}.check(t, explain(t, s.dump(), analysis.Question{Top: 1})[0])
}

func TestARequestOlderThanGosTraceIsJudgedByWhatThatHas(t *testing.T) {
	s := serve(t)
	_, request := s.tracer.Start(bg, "GET /", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(time.Now().Add(-time.Minute)))
	culprit(2*time.Second + delay)
	request.End()
	finding{analysis.Sleep, `sleeping in \S+culprit.*Go's trace has nothing`}.check(t, explain(t, s.dump(), analysis.Question{Top: 1})[0])
}

func TestAHungRequestIsExplainedFromAStream(t *testing.T) {
	dir := t.TempDir()
	s := serve(t, fermata.WithRecording(recording.WithDir(dir)))
	var a account
	s.start(func(ready func()) { a.audit(ready, s.over) })
	id := s.inProgress(a.balance)
	require.Eventually(t, func() bool { return s.fermata.Stats().Recording.Kept > 0 }, time.Minute, 10*time.Millisecond, "it is found overdue")
	require.NoError(t, s.fermata.Flush(bg))
	src, err := source.Path(dir)
	require.NoError(t, err)
	defer src.Close()
	explanations, err := analysis.Explain(bg, src, &analysis.Question{Trace: id})
	require.ErrorIs(t, err, recording.ErrIncomplete, "as after a kill")
	finding{analysis.Lock, `so far waiting for a mutex in \S+balance`}.check(t, explanations[0])
}

func TestEveryRequestIsSlowFromTheFirst(t *testing.T) {
	s := serve(t)
	for range 12 {
		s.Go(func() { s.request(func(context.Context) { culprit(delay) }) })
	}
	s.Wait()
	explanations := explain(t, s.dump(), analysis.Question{Top: 3})
	require.Len(t, explanations, 1)
	finding{analysis.Sleep, `culprit.*no exception`}.check(t, explanations[0])
	assert.Equal(t, 12, explanations[0].Incident.Requests)
}

func TestABatchIsOneIncident(t *testing.T) {
	for _, test := range []struct {
		name    string
		size    int
		longest time.Duration
		says    string
	}{
		{"its timer ends it", 100, 2 * delay, `waiting for a timer in \S+batch`},
		{"it fills", 4, time.Minute, `waiting for more jobs in \S+batch`},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, jobs := serve(t), make(chan chan struct{}, 8)
			var requests sync.WaitGroup
			s.Go(func() { batch(jobs, test.size, test.longest, s.over) })
			for _, gap := range []time.Duration{delay / 30, delay / 30, delay / 30, delay} {
				time.Sleep(min(gap, test.longest/10))
				requests.Go(func() { s.request(func(context.Context) { submit(jobs) }) })
			}
			requests.Wait()
			explanations := explain(t, s.dump(), analysis.Question{Top: 3})
			require.Len(t, explanations, 1)
			finding{analysis.Channel, test.says}.check(t, explanations[0])
		})
	}
}

// TestABacklogIsOneIncident has requests come after the culprit has let go, while those that it held up take their turns.
func TestABacklogIsOneIncident(t *testing.T) {
	s, p := serve(t), make(tokens, 1)
	for range 40 { // to have a usual
		s.request(func(context.Context) {})
	}
	queueUp := func(n int) {
		for range n {
			s.Go(func() { s.request(func(context.Context) { p.use(bg, func() { time.Sleep(delay / 20) }) }) })
		}
	}
	s.start(func(ready func()) {
		p.use(bg, func() {
			ready()
			queueUp(20)
			culprit(3 * delay)
		})
		queueUp(3)
	})
	s.Wait()
	explanations := explain(t, s.dump(), analysis.Question{Top: 3})
	require.Len(t, explanations, 1)
	assert.Contains(t, explanations[0].Verdict.Text, "culprit")
	assert.Equal(t, 23, explanations[0].Incident.Requests)
}

func TestAPeerInTheSameProcess(t *testing.T) {
	s := serve(t, fermata.WithSDK())
	url := s.peer("GET /prices", func() { culprit(delay) })
	id := s.request(func(ctx context.Context) { s.fetch(ctx, "call prices", url) })
	for _, q := range []analysis.Question{{Top: 3}, {Trace: id}} {
		explanations := explain(t, s.dump(), q)
		finding{analysis.SlowCall, `call prices.*That call was request "GET /prices".*culprit.*Shorten the wait`}.check(t, explanations[0])
		if q.Top > 0 {
			require.Len(t, explanations, 1)
			assert.Equal(t, 1, explanations[0].Incident.Requests)
		}
	}
}

// TestTwoServices gives each service a round of its own, so their clocks disagree as two machines' may.
func TestTwoServices(t *testing.T) {
	var call trace.SpanContext
	src := new(source.Source)
	defer src.Close()
	add := func(s *service) {
		file := s.file()
		src.AddStream(s.Name(), func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file)), nil })
	}
	t.Run("front", func(t *testing.T) {
		s := serve(t, fermata.WithSDK())
		url := s.peer("", func() { time.Sleep(delay) })
		s.request(func(ctx context.Context) { call = s.fetch(ctx, "call prices", url) })
		add(s)
	})
	t.Run("back", func(t *testing.T) {
		s := serve(t)
		// It goes on a little after its answer, and so is longer than its caller.
		s.span(trace.ContextWithRemoteSpanContext(bg, call), "GET /prices", trace.SpanKindServer, func(context.Context) { culprit(delay * 5 / 4) })
		add(s)
	})
	require.NoError(t, src.Keep())
	finding{analysis.SlowCall, `That call was request "GET /prices".*culprit`}.check(t, explain(t, src, analysis.Question{Trace: analysis.TraceID(call.TraceID())})[0])
	explanations := explain(t, src, analysis.Question{Top: 3})
	require.Len(t, explanations, 1)
	assert.Contains(t, explanations[0].Verdict.Text, "culprit")
	assert.Equal(t, 1, explanations[0].Incident.Requests)
}

func TestSpansAlone(t *testing.T) {
	call := func(s *service, ctx context.Context, name string, d time.Duration) {
		s.span(ctx, name, trace.SpanKindClient, func(context.Context) { time.Sleep(d) })
	}
	for _, test := range []struct {
		name  string
		plant func(*service, context.Context)
		finding
	}{
		{"a side branch that delayed nothing", func(s *service, ctx context.Context) {
			s.Go(func() { call(s, ctx, "innocent", delay/2) })
			time.Sleep(delay)
		}, finding{analysis.Unknown, `tracer was off`}},
		{"a side branch that ends just before its own call", func(s *service, ctx context.Context) {
			s.Go(func() { call(s, ctx, "innocent", delay*95/100) })
			call(s, ctx, "GET /prices", delay)
		}, finding{analysis.SlowCall, `GET /prices`}},
		{"a side branch that outlives it", func(s *service, ctx context.Context) {
			s.Go(func() { call(s, ctx, "innocent", 2*delay) })
			time.Sleep(delay)
		}, finding{analysis.Unknown, `tracer was off`}},
		{"a branch that it waited for", func(s *service, ctx context.Context) {
			s.Go(func() { call(s, ctx, "innocent", delay/3) })
			s.Go(func() { call(s, ctx, "GET /prices", delay) })
			s.Wait()
		}, finding{analysis.SlowCall, `GET /prices`}},
		{"a slow call while the collector is busy", func(s *service, ctx context.Context) {
			var over atomic.Bool
			defer over.Store(true)
			s.Go(func() { purge(&over) })
			s.fetch(ctx, "GET /prices", s.peer("", func() { time.Sleep(2 * delay) }))
		}, finding{analysis.SlowCall, `GET /prices.*Look at that call`}},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := serve(t, fermata.WithRecording(recording.WithGoTrace(false)))
			id := s.request(func(ctx context.Context) { test.plant(s, ctx) })
			s.Wait()
			test.check(t, explain(t, s.dump(), analysis.Question{Trace: id})[0])
		})
	}
}

func TestEventsAloneBlameNoSideBranch(t *testing.T) {
	for name, side := range map[string]time.Duration{"it delayed nothing": delay / 2, "it outlives the request": 2 * delay} {
		t.Run(name, func(t *testing.T) {
			src := record(t, "default", func() {
				s := &scene{T: t, rt: runtime.New(runtime.WithSlots(2))}
				s.request(func(w *worker) {
					_, err := s.rt.Go(context.WithoutCancel(w.Context()), "side", func(w *worker) error {
						w.Blocking("innocent", func() { time.Sleep(side) })
						return nil
					})
					assert.NoError(t, err)
					time.Sleep(delay)
				})
				time.Sleep(side - delay)
				require.NoError(t, s.rt.Close(bg))
			})
			finding{analysis.Unknown, `no Go trace`}.check(t, explain(t, src, analysis.Question{Trace: analysis.TraceID(victim)})[0])
		})
	}
}
