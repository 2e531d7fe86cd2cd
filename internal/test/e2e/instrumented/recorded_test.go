package instrumented

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

// eachSetUp runs test with each way of giving Fermata a provider, or none.
func eachSetUp(t *testing.T, test func(*testing.T, *fermata.Fermata), options ...fermata.Option) {
	for name, setUp := range map[string][]fermata.Option{
		"no provider":  nil,
		"none sampled": {fermata.WithSDK(sdkOptions(never, tracetest.NewSpanRecorder())...)},
		"1% sampled":   {fermata.WithSDK(sdkOptions(onePercent, tracetest.NewSpanRecorder())...)},
		"all sampled":  {fermata.WithSDK(sdkOptions(sdktrace.AlwaysSample(), tracetest.NewSpanRecorder())...)},
		"wrapped":      {fermata.WithTracerProvider(sdktrace.NewTracerProvider(sdkOptions(onePercent, tracetest.NewSpanRecorder())...))},
	} {
		t.Run(name, func(t *testing.T) { test(t, start(t, append(setUp, options...)...)) })
	}
}

// recordedAttributes returns the attributes of a span event, as text.
func recordedAttributes(t *testing.T, e events.Event) map[string]string {
	attributes := map[string]string{}
	for _, a := range catalog.ParseAttributes(testutil.Field[string](t, e, "attributes")) {
		attributes[string(a.Key)] = a.Value.String()
	}
	return attributes
}

func TestEveryRequestIsRecordedWithItsRouteMethodAndStatus(t *testing.T) {
	eachSetUp(t, func(t *testing.T, f *fermata.Fermata) {
		const each = 100
		s := startShop(t)
		for i := range each {
			require.Equal(t, http.StatusOK, s.get(t, fmt.Sprint("/items/fine-", i)))
			require.Equal(t, http.StatusNotFound, s.get(t, fmt.Sprint("/items/missing-", i)))
			require.Equal(t, http.StatusCreated, s.send(t.Context(), http.MethodPost, fmt.Sprint("/orders/", i)))
		}
		s.serving.Wait()

		type request struct{ name, method, route, status string }
		recorded, requests, isRequest := dump(t, f, "span"), map[request]int{}, map[string]bool{}
		var children []events.Event
		for _, e := range recorded {
			if !testutil.Field[bool](t, e, "request") {
				children = append(children, e)
				continue
			}
			a := recordedAttributes(t, e)
			requests[request{testutil.Field[string](t, e, "name"), a["http.request.method"], a["http.route"], a["http.response.status_code"]}]++
			isRequest[e.SpanContext().SpanID().String()] = true
		}
		assert.Equal(t, map[request]int{
			{"GET /items/{id}", "GET", "", "200"}:                each,
			{"GET /items/{id}", "GET", "", "404"}:                each,
			{"POST /orders/{id}", "POST", "/orders/{id}", "201"}: each,
		}, requests)
		assert.Equal(t, map[string]int{"sql.conn.exec": 2 * each, "grpc.health.v1.Health/Check": 2 * each, "HTTP GET": 2 * each}, tally(children, "name"))
		for parent, n := range tally(children, "parent") {
			assert.True(t, isRequest[parent])
			assert.Equal(t, 3, n)
		}
	})
}

func TestNotableRequestsAreNamedByRoute(t *testing.T) {
	eachSetUp(t, func(t *testing.T, f *fermata.Fermata) {
		s := startShop(t)
		for i := range 10 {
			s.get(t, fmt.Sprint("/items/failed-", i))
		}
		s.serving.Wait()
		assert.Equal(t, map[string]int{"GET /items/{id} | failed": 10}, tally(dump(t, f, "request.notable"), "name", "reason"))
	}, fermata.WithSlow(time.Hour))
}

// leaks returns the events of a dump that hold the secret, or a server's address.
func leaks(t *testing.T, f *fermata.Fermata) (leaked []string) {
	all := dump(t, f)
	require.Contains(t, tally(all, "name"), "sql.conn.exec")
	for _, e := range all {
		text := fmt.Sprint(e.Name(), " ", e.SpanContext().TraceState())
		for _, value := range e.Fields() {
			text += fmt.Sprint(" ", value)
		}
		if private.MatchString(text) {
			leaked = append(leaked, text)
		}
	}
	return leaked
}

var private = regexp.MustCompile(secret + `|UPDATE|127\.0\.0\.1`)

func TestNoURLQueryOrHeaderIsRecorded(t *testing.T) {
	drive := func(t *testing.T, f *fermata.Fermata) []string {
		s := startShop(t)
		for _, path := range []string{"/items/fine-", "/items/failed-", "/items/panic-", "/items/slow-", "/no/route/"} {
			s.get(t, path+secret, "Baggage", "user="+secret)
		}
		s.serving.Wait()
		require.NoError(t, f.Flush(t.Context()))
		return leaks(t, f)
	}
	eachSetUp(t, func(t *testing.T, f *fermata.Fermata) { assert.Empty(t, drive(t, f)) }, fermata.WithSlow(slow))
	t.Run("unless the user asks", func(t *testing.T) {
		assert.Len(t, drive(t, start(t, fermata.WithAttributes("url.path", "db.query.text", "db.statement"))), 5+4, "each request, and each statement")
	})
}
