//go:build unix

package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/tracing/inspect"
)

func TestAReportLeadsFromARequestToItsSpans(t *testing.T) {
	b := openReport(t, "../../event/format/testdata/v2.fermata")
	assert.Equal(t, "GET /balance/{id}312.16 ms3.16 ms3.16 ms3.16 ms3.16 msa47db31f85f15de71d3eea1fe0703f29", b.text("#requests tbody tr"))
	assert.Equal(t, 3, b.count("#progress tbody tr"))
	assert.Contains(t, b.text("#progress"), "440 mswaitreplicadeclaredstatement")

	b.do(chromedp.Click(css("#requests tbody tr:nth-child(2) button")))
	assert.Equal(t, "4 events", b.text("#found"))
	for _, want := range []string{"request POST /transfer", "span UPDATE accounts", "held by checkpoint"} {
		assert.Contains(t, b.text("#detail"), want)
	}
	b.do(chromedp.Click(css("#progress tbody button")))
	assert.Contains(t, b.text("#detail"), "unfinished span SELECT entries")
	b.shoot("requests")
}

func TestTheLivePageOfAServiceWithOnlySpans(t *testing.T) {
	const hostile = `<img><script>console.error(1)</script>` // a recorded name would end at an attribute's value
	f, err := fermata.Start(t.Context(), fermata.WithSlow(time.Hour), fermata.WithInspect(inspect.WithAuthorization(func(*http.Request) bool { return true })))
	require.NoError(t, err)
	defer func() { assert.NoError(t, f.Shutdown(t.Context())) }()
	tracer := f.TracerProvider().Tracer("test")
	for _, name := range []string{"GET /items", "GET /items", hostile} {
		ctx, request := tracer.Start(t.Context(), name, trace.WithSpanKind(trace.SpanKindServer))
		_, query := tracer.Start(ctx, "SELECT")
		time.Sleep(time.Millisecond)
		query.End()
		request.End()
	}
	_, hung := tracer.Start(t.Context(), "GET /hung")
	server := httptest.NewServer(f.Handler())
	defer server.Close()

	b := openTab(t, server.URL, server.URL+"/")
	assert.Contains(t, b.text("#requests"), "GET /items20")
	assert.Contains(t, b.text("#requests"), hostile)
	assert.Zero(t, b.count("img"))
	assert.Contains(t, b.text("#progress"), "GET /hung")
	assert.Equal(t, "unfinishedrequestspan", b.text("#legend"))
	b.shoot("spans")

	hung.End()
	b.do(chromedp.Click(css("#refresh")))
	b.awaitText("#requests", "GET /hung")
	assert.NotContains(t, b.text("#progress"), "GET /hung")
}
