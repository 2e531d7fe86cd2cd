package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
)

// fields is a protobuf message read without its schema.
type fields struct {
	numbers map[protowire.Number]uint64
	bytes   map[protowire.Number][][]byte
}

func decode(t *testing.T, b []byte) fields {
	f := fields{map[protowire.Number]uint64{}, map[protowire.Number][][]byte{}}
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeField(b)
		require.Positive(t, n)
		value := b[protowire.SizeTag(number):n]
		if kind == protowire.BytesType {
			v, _ := protowire.ConsumeBytes(value)
			f.bytes[number] = append(f.bytes[number], v)
		} else {
			f.numbers[number], _ = protowire.ConsumeVarint(value)
		}
		b = b[n:]
	}
	return f
}

func TestPerfettoHasATrackPerWorker(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pftrace")
	fermata(t, "export", "-o", path, version1)
	tracks, free, slices := map[uint64]string{}, map[uint64]uint64{}, map[string][]string{}
	for _, b := range decode(t, contents(t, path)).bytes[1] {
		packet := decode(t, b)
		assert.NotZero(t, packet.numbers[10], "a sequence id")
		if descriptor := packet.bytes[60]; descriptor != nil {
			if track := decode(t, descriptor[0]); track.bytes[3] == nil {
				tracks[track.numbers[1]] = string(track.bytes[2][0])
			}
			continue
		}
		e := decode(t, packet.bytes[11][0])
		track := e.numbers[11]
		require.GreaterOrEqual(t, packet.numbers[8], free[track], "slices on one track do not overlap")
		free[track] = packet.numbers[8]
		if e.numbers[9] != 2 {
			slices[tracks[track]] = append(slices[tracks[track]], string(e.bytes[23][0]))
		}
	}
	assert.Equal(t, []string{"worker.pause checkpoint", "worker.block", "db.query", "task.run"}, slices["transfer (worker 4)"])
	assert.Contains(t, slices["compactor (worker 2)"], "safepoint.straggler checkpoint")
	assert.Contains(t, slices["operations"], "vm.operation checkpoint")
}

var crashed = events.Define[struct{ Stack, TraceID string }]("test.crash")

func TestPerfettoAnnotationsHaveDistinctNames(t *testing.T) {
	path := filepath.Join(t.TempDir(), "crash.fermata")
	rec, file := must(recording.Start(recording.WithSettings(must(events.ParseSettings("test.crash:stack"))))), must(os.Create(path))
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	crashed.Emit(trace.ContextWithSpanContext(t.Context(), span), struct{ Stack, TraceID string }{"its stack", "its id"})
	must(rec.WriteTo(file))
	require.NoError(t, file.Close())
	require.NoError(t, rec.Close(t.Context()))

	values := map[string]string{} // as in Perfetto, the last of a name wins
	for _, b := range decode(t, []byte(fermata(t, "export", path))).bytes[1] {
		for _, e := range decode(t, b).bytes[11] {
			for _, a := range decode(t, e).bytes[4] {
				annotation := decode(t, a)
				values[string(annotation.bytes[10][0])] = string(annotation.bytes[6][0])
			}
		}
	}
	assert.Subset(t, values, map[string]string{"stack": "its stack", "trace_id": "its id", "_trace_id": span.TraceID().String()})
	assert.Contains(t, values["_stack"], "testing.tRunner")
}

func TestAFailedExportKeepsTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	assert.Equal(t, statusFailed, fermataWith(t, nil, "export", "-o", path, "main.go").status)
	assert.Equal(t, "old", string(contents(t, path)))
	assert.Len(t, must(os.ReadDir(filepath.Dir(path))), 1)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestOTLPLosesNothingAndReportsARefusal(t *testing.T) {
	const many = 10_000 // five times the SDK's queue
	path := filepath.Join(t.TempDir(), "many.fermata")
	rec, file := must(recording.Start()), must(os.Create(path))
	for range many {
		ticked.Emit(t.Context(), struct{ N int }{})
	}
	must(rec.WriteTo(file))
	must(file.Write(contents(t, version1)))
	require.NoError(t, file.Close())
	require.NoError(t, rec.Close(t.Context()))

	var mu sync.Mutex
	counts, status := map[string]int{}, http.StatusOK
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		assert.NoError(t, proto.Unmarshal(must(io.ReadAll(r.Body)), &request))
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range request.ResourceSpans {
			for _, span := range resource.ScopeSpans[0].Spans {
				counts[span.Name]++
			}
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
		w.WriteHeader(status)
	}))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	assert.Contains(t, fermata(t, "export", "--otlp", path), "left out 0")
	assert.Contains(t, fermataWith(t, nil, "export", "--otlp", "-e", "safepoint.stall,go.runtime", path).stderr, "make spans")
	assert.Contains(t, fermata(t, "export", "--otlp", "-e", "worker.pause", path), "sent 1 spans; left out 0")
	mu.Lock()
	assert.Subset(t, counts, map[string]int{"test.tick": many, "safepoint checkpoint": 1, "safepoint.straggler": 1, "worker.pause": 2, "db.query": 2})
	status = http.StatusBadRequest
	mu.Unlock()

	o := fermataWith(t, nil, "export", "--otlp", path)
	assert.Equal(t, statusFailed, o.status)
	assert.Contains(t, o.stderr, "after 0 spans")
}

// answer points the OTLP variables at a server that gives every request one response,
// and returns the content type of the last.
func answer(t *testing.T, response *collector.ExportTraceServiceResponse) *atomic.Value {
	contentType := new(atomic.Value)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		contentType.Store(r.Header.Get("Content-Type"))
		w.Header().Set("Content-Type", "application/x-protobuf")
		must(w.Write(must(proto.Marshal(response))))
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	return contentType
}

func TestOTLPGoesOnPastVariablesThatTheSDKCannotUse(t *testing.T) {
	for name, value := range map[string]string{"OTEL_TRACES_SAMPLER": "xray", "OTEL_RESOURCE_ATTRIBUTES": "team=a,"} {
		t.Run(name, func(t *testing.T) {
			contentType := answer(t, nil)
			t.Setenv(name, value)
			fermata(t, "export", "--otlp", version1)
			assert.NotNil(t, contentType.Load())
		})
	}
}

func TestOTLPTellsAWarningFromARejection(t *testing.T) {
	for rejected, fails := range []bool{false, true} {
		answer(t, &collector.ExportTraceServiceResponse{
			PartialSuccess: &collector.ExportTracePartialSuccess{RejectedSpans: int64(rejected), ErrorMessage: "spans are old"},
		})
		o := fermataWith(t, nil, "export", "--otlp", version1)
		assert.Equal(t, fails, o.status == statusFailed, o.stderr)
	}
}
