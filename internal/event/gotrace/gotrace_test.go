package gotrace_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime/trace"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	exptrace "golang.org/x/exp/trace"

	"github.com/fermata-go/fermata/internal/event/gotrace"
)

// record returns a trace with at least three generations, and the times of its three messages.
func record(t *testing.T) (data []byte, logged []time.Time) {
	flight := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: time.Hour})
	require.NoError(t, flight.Start())
	defer flight.Stop()
	var file bytes.Buffer
	for n := range 3 {
		trace.Log(t.Context(), "", fmt.Sprint(n))
		logged = append(logged, time.Now())
		file.Reset()
		_, err := flight.WriteTo(&file) // which ends a generation
		require.NoError(t, err)
	}
	return file.Bytes(), logged
}

type found struct {
	gotrace.Generation
	data []byte
}

var closedFrom, closedTo = time.Unix(100, 0), time.Unix(200, 0)

func split(data []byte, writeSize int) (all []found) {
	s := gotrace.Splitter{Found: func(g gotrace.Generation, data []byte) { all = append(all, found{g, slices.Clone(data)}) }}
	for part := range slices.Chunk(data, writeSize) {
		_, _ = s.Write(part) // it never fails
	}
	s.Close(closedFrom, closedTo)
	return all
}

func join(all []found) []byte {
	data := []byte(all[0].Header)
	for _, g := range all {
		data = append(data, g.data...)
	}
	return data
}

func messages(t *testing.T, data []byte) (all []string) {
	reader, err := exptrace.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	for {
		e, err := reader.ReadEvent()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		if e.Kind() == exptrace.EventLog {
			all = append(all, e.Log().Message)
		}
	}
}

func TestEachGenerationIsATraceOfItsOwnTime(t *testing.T) {
	data, logged := record(t)
	require.True(t, gotrace.Resembles(data))
	all := split(data, len(data))
	require.GreaterOrEqual(t, len(all), 3)
	assert.Equal(t, data, join(all))
	var seen []string
	for i, g := range all {
		assert.Equal(t, all[0].Number+uint64(i), g.Number)
		for _, message := range messages(t, join(all[i:i+1])) {
			const clockError = 20 * time.Millisecond
			assert.WithinRange(t, logged[len(seen)], g.From.Add(-clockError), g.To.Add(clockError))
			seen = append(seen, message)
		}
	}
	assert.Equal(t, []string{"0", "1", "2"}, seen)
}

func TestTheBoundariesOfWritesDoNotMatter(t *testing.T) {
	data, _ := record(t)
	want := split(data, len(data))
	for _, size := range []int{1, 2, 3, 7, 15, 16, 17, 100, 4096} {
		assert.Equal(t, want, split(data, size), size)
	}
}

func TestWhatCannotBeCutIsPassedOnWhole(t *testing.T) {
	data, _ := record(t)
	first := split(data, len(data))[0]
	for name, rest := range map[string][]byte{
		"a new kind of batch":         append([]byte{200}, first.data...),
		"a generation with no clock":  {1, 9, 0, 0, 1, 0, 52, 52},
		"a number that never ends":    append([]byte{1}, bytes.Repeat([]byte{0xff}, 40)...),
		"a batch larger than any":     {1, 9, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 52},
		"an experiment with no batch": {49},
	} {
		for _, size := range []int{1, 1 << 20} {
			all := split(append(join([]found{first}), rest...), size)
			require.Len(t, all, 2, name)
			assert.Equal(t, first, all[0], name)
			assert.Equal(t, []any{first.Header, closedFrom, closedTo, rest}, []any{all[1].Header, all[1].From, all[1].To, all[1].data}, name)
		}
	}
}
