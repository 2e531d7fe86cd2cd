package capture

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

const ms = time.Millisecond

// A service drives usualTimes with a clock of its own.
type service struct {
	usualTimes
	at time.Duration
}

// serve makes a request every gap for so long, and returns the share that were slow.
func (s *service) serve(name string, period, gap time.Duration, length func() time.Duration) float64 {
	var slow, all float64
	for end := s.at + period; s.at < end; s.at += gap {
		s.advance(s.at.Truncate(tickPeriod))
		took := length()
		_, threshold := s.observe(requestKey{name: name}, took)
		if took >= threshold {
			slow++
		}
		all++
	}
	return slow / all
}

func (s *service) threshold(name string) time.Duration {
	_, threshold := s.lookUp(s.find(requestKey{name: name}))
	return threshold
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func TestEachNameLearnsItsThreshold(t *testing.T) {
	var s service
	assert.Equal(t, startThreshold, s.threshold("new"))
	assert.Zero(t, s.serve("quick", time.Second, 10*ms, always(50*time.Microsecond)))
	assert.Zero(t, s.serve("report", time.Second, 10*ms, always(100*ms)))
	assert.Equal(t, slowFloor, s.threshold("quick"))
	assert.InEpsilon(t, 400*ms, s.threshold("report"), 0.13)

	s.serve("cold", 30*ms, 10*ms, always(3*time.Second))
	s.serve("cold", 100*ms, 10*ms, always(ms))
	assert.Equal(t, slowFloor, s.threshold("cold"), "the first requests, which warm caches, do not set it")

	fixed := service{usualTimes: usualTimes{fixed: 5 * ms}}
	assert.Equal(t, 1.0, fixed.serve("report", time.Hour, time.Second, always(5*ms)))
	assert.Zero(t, fixed.serve("quick", time.Second, 10*ms, always(4*ms)))
}

func TestAnIncidentStaysSlowForItsFirstMinutes(t *testing.T) {
	for _, gap := range []time.Duration{10 * ms, time.Second, 10 * time.Second} {
		var s service
		s.serve("get", 10*time.Minute, gap, always(5*ms))
		assert.Equal(t, 1.0, s.serve("get", 4*time.Minute, gap, always(500*ms)))
		s.serve("get", 30*time.Minute, gap, always(5*ms))
		assert.Equal(t, slowFloor, s.threshold("get"), "and the threshold comes back")
		s.serve("get", 30*time.Minute, gap, always(500*ms))
		assert.Zero(t, s.serve("get", time.Minute, gap, always(500*ms)), "a lasting change becomes usual")
	}
}

func TestStreamsAndLongPollsAreNotSlowForEver(t *testing.T) {
	var s service
	assert.Equal(t, minSamples/100.0, s.serve("stream", 100*time.Minute, time.Minute, always(time.Hour)))
	for _, share := range []float64{0.1, 0.3, 0.5, 0.9} {
		name, random := fmt.Sprint("poll ", share), rand.New(rand.NewPCG(1, 2))
		poll := func() time.Duration {
			if random.Float64() < share {
				return 30 * time.Second
			}
			return 2 * ms
		}
		s.serve(name, 20*time.Minute, 50*ms, poll)
		assert.Zero(t, s.serve(name, 20*time.Minute, 50*ms, poll), name)
		assert.Less(t, s.threshold(name), 3*time.Minute, name)
	}
}

func TestNamesAreBoundedAndMakeRoom(t *testing.T) {
	var s service
	s.serve("steady", time.Second, 10*ms, always(100*ms))
	grown := heapGrowth(t)
	for i := range 100_000 {
		s.observe(requestKey{name: fmt.Sprint("GET /items/", i)}, ms)
	}
	assert.Less(t, grown(), 4.0)
	assert.Len(t, s.names(), maxNames)
	assert.EqualValues(t, 100_000-(maxNames-1), s.merged.Load())

	s.at += onceTime
	s.serve("later", time.Second, 10*ms, always(time.Second))
	assert.Len(t, s.names(), 2)
	assert.InEpsilon(t, 400*ms, s.threshold("steady"), 0.13)
	assert.InEpsilon(t, 4*time.Second, s.threshold("later"), 0.13)
}

func TestARequestIsOverdueByItsRoute(t *testing.T) {
	log := testutil.Listen(t, "request.notable")
	p, _ := dropping(t, Config{})
	for range minSamples {
		p.usual.observe(requestKey{"server", "/poll"}, 10*time.Minute)
		p.usual.observe(requestKey{"server", "/get"}, ms)
	}
	begin := func(options ...trace.SpanStartOption) trace.Span {
		ctx, span := p.Tracer("").Start(bg, "server", options...)
		p.Tracer("").Start(ctx, "child")
		return span
	}
	begin(trace.WithAttributes(catalog.RouteKey.String("/poll")))
	begin().SetAttributes(catalog.RouteKey.String("/poll"))
	begin().SetAttributes(catalog.RouteKey.String("/get"))
	overdueAfter := func(d time.Duration) (names []string) {
		p.open.each(func(e *openSpan) { e.began -= clock.Current().Ticks(d) })
		p.reportOverdue()
		for _, e := range log.Events() {
			require.Equal(t, catalog.ReasonOverdue, testutil.Field[string](t, e, "reason"))
			names = append(names, testutil.Field[string](t, e, "name"))
		}
		return names
	}
	assert.Equal(t, []string{"server /get"}, overdueAfter(time.Minute))
	assert.Equal(t, []string{"server /get", "server /poll", "server /poll"}, overdueAfter(time.Hour))
}
