package fermata_test

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func newSDK() (*sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	exported := tracetest.NewSpanRecorder()
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(exported)), exported
}

func makeSpan(tracer trace.Tracer, name string) {
	_, span := tracer.Start(context.Background(), name)
	span.End()
}

func recorded(t *testing.T, f *fermata.Fermata) (names []string) {
	for _, e := range dump(t, f, "span") {
		names = append(names, field(e, "name").(string))
	}
	return names
}

type wrapper struct{ trace.TracerProvider }

// These each need a global that has never been set.
var globalTests = map[string]func(t *testing.T, early trace.Tracer){
	"EarlyTracer": func(t *testing.T, early trace.Tracer) {
		for _, name := range []string{"first", "again"} {
			exported := tracetest.NewSpanRecorder()
			f := start(t, fermata.WithSDK(sdktrace.WithSpanProcessor(exported)))
			_, err := fermata.Start(t.Context(), fermata.WithSDK())
			require.ErrorContains(t, err, "started already")
			makeSpan(early, name)
			assert.Equal(t, []string{name}, recorded(t, f))
			_, open := early.Start(t.Context(), "ends after Shutdown")
			require.NoError(t, f.Shutdown(t.Context()))
			open.End()
			makeSpan(early, "starts after Shutdown")
			assert.Equal(t, []string{name}, names(exported.Ended()))
		}
	},
	"ProviderBefore": func(t *testing.T, early trace.Tracer) {
		sdk, exported := newSDK()
		otel.SetTracerProvider(sdk)
		f := start(t)
		makeSpan(early, "early")
		makeSpan(otel.Tracer("late"), "late")
		assert.Equal(t, []string{"early", "late"}, recorded(t, f))
		require.NoError(t, f.Shutdown(t.Context()))
		assert.Same(t, sdk, otel.GetTracerProvider())
		makeSpan(early, "after")
		assert.Equal(t, []string{"early", "late", "after"}, names(exported.Ended()))
	},
	"ProviderAfter": func(t *testing.T, early trace.Tracer) {
		f := start(t)
		sdk, exported := newSDK()
		otel.SetTracerProvider(sdk)
		makeSpan(early, "early")
		makeSpan(otel.Tracer("late"), "late")
		assert.Equal(t, []string{"early", "late"}, recorded(t, f))
		assert.Equal(t, []string{"early", "late"}, names(exported.Ended()))
	},
	"WrapperAroundOurs": func(t *testing.T, early trace.Tracer) {
		sdk, exported := newSDK()
		f := start(t, fermata.WithTracerProvider(sdk))
		otel.SetTracerProvider(wrapper{f.TracerProvider()})
		makeSpan(otel.Tracer(""), "during")
		assert.Equal(t, []string{"during"}, recorded(t, f))
		require.NoError(t, f.Shutdown(t.Context()))
		makeSpan(otel.Tracer(""), "between")
		f = start(t)
		makeSpan(otel.Tracer(""), "again")
		assert.Equal(t, []string{"again"}, recorded(t, f))
		makeSpan(early, "early")
		assert.Equal(t, []string{"during", "between", "again", "early"}, names(exported.Ended()))
	},
	"WrapperWithNoProvider": func(t *testing.T, early trace.Tracer) {
		f := start(t)
		otel.SetTracerProvider(wrapper{f.TracerProvider()})
		makeSpan(otel.Tracer(""), "late")
		makeSpan(early, "early")
		assert.Equal(t, []string{"late", "early"}, recorded(t, f))
	},
	"WrapperAroundTheUnsetGlobal": func(t *testing.T, early trace.Tracer) {
		f := start(t, fermata.WithTracerProvider(wrapper{otel.GetTracerProvider()}))
		makeSpan(early, "early")
		assert.Equal(t, []string{"early"}, recorded(t, f))
	},
	"NoProviderAndNoPropagator": func(t *testing.T, early trace.Tracer) {
		f := start(t)
		ctx, request := early.Start(t.Context(), "request")
		request.End()
		assert.True(t, trace.SpanContextFromContext(ctx).IsValid(), "instrumentation may make no span under one that is not")
		assert.Equal(t, dump(t, f, "span")[0].SpanContext(), request.SpanContext())
	},
	"NoProvider": func(t *testing.T, early trace.Tracer) {
		start(t)
		otel.SetTextMapPropagator(propagation.TraceContext{})
		for _, incoming := range []propagation.MapCarrier{{}, {"traceparent": "00-0102030405060708090a0b0c0d0e0f10-0102030405060708-01"}} {
			ctx, _ := early.Start(propagation.TraceContext{}.Extract(t.Context(), incoming), "request")
			ctx, _ = early.Start(ctx, "call")
			sent := propagation.MapCarrier{}
			propagation.TraceContext{}.Inject(ctx, sent)
			assert.Equal(t, incoming, sent)
		}
	},
	"SwitchedOff": func(t *testing.T, early trace.Tracer) {
		t.Setenv("FERMATA_DISABLED", " TRUE\r")
		t.Setenv("FERMATA_SLOW", "wrong")
		exported := tracetest.NewSpanRecorder()
		f := start(t, fermata.WithSDK(sdktrace.WithSpanProcessor(exported)))
		makeSpan(early, "early")
		assert.IsType(t, &sdktrace.TracerProvider{}, otel.GetTracerProvider())
		assert.Equal(t, []string{"early"}, names(exported.Ended()))
		assert.Empty(t, recorded(t, f))
		assert.Zero(t, f.Stats())
	},
}

func TestTheGlobal(t *testing.T) {
	const child = "TEST_FRESH_GLOBAL"
	for name, test := range globalTests {
		t.Run(name, func(t *testing.T) {
			if os.Getenv(child) != "" {
				test(t, otel.Tracer("early"))
				return
			}
			command := exec.Command(os.Args[0], "-test.v", "-test.run=^TestTheGlobal$/^"+name+"$")
			command.Env = append(os.Environ(), child+"=1", "GORACE=atexit_sleep_ms=0")
			output, err := command.CombinedOutput()
			require.NoError(t, err, "%.3000s", output)
			assert.Contains(t, string(output), "--- PASS: "+t.Name())
		})
	}
}
