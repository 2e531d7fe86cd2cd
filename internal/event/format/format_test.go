package format

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// sample returns a recording of three chunks, each with ten numbered events, and where the chunks end.
func sample(t testing.TB) (file []byte, ends []int) {
	schema := &event.Schema{Name: "test.event", Stacks: []*stack.Stack{stack.FromFrames([]stack.Frame{{Function: "main.f", File: "f.go", Line: 1}})}, Bare: new(event.Schema)}
	schema.Add(event.Field{Name: "n", Type: event.Int})
	schema.Add(event.Field{Name: "text", Type: event.String})
	schema.Add(event.Field{Name: "stack", Type: event.Stack})
	var arena event.Arena
	var e Encoder
	for n := range 30 {
		extras := &event.Extras{Worker: event.Worker{ID: 1, Name: "w"}, Stack: 1, Span: [3]uint64{1, 2, 3}, State: "a=b"}
		e.Add(arena.Assemble(schema, int64(n), time.Duration(n), []uint64{uint64(n), 0, uint64(n % 2)}, [][]byte{[]byte("text")}, extras), event.MakeID(uint64(n%3), uint64(n/2)))
		if n%10 == 9 {
			chunk, err := e.Finish(Info{})
			require.NoError(t, err)
			file = append(file, chunk.Number(uint32(n/10), n == 29)...)
			ends = append(ends, len(file))
		}
	}
	return file, ends
}

func read(in io.Reader) (numbers []int64, err error) {
	err = new(Reader).Read(in, func(r event.Record) bool {
		numbers = append(numbers, r.Int(r.Find("n")))
		// Every accessor must be safe on whatever was read.
		for _, r := range []event.Record{r, r.Clone()} {
			_, _, _ = r.Stack().String(), r.Worker(), r.SpanContext()
			for _, f := range r.Schema().Fields {
				_ = r.Value(&f)
			}
		}
		return true
	})
	return numbers, err
}

func chunks(which ...int) (numbers []int64) {
	for _, chunk := range which {
		for n := range int64(10) {
			numbers = append(numbers, 10*int64(chunk)+n)
		}
	}
	return numbers
}

func TestCutAnywhere(t *testing.T) {
	file, ends := sample(t)
	for size := 1; size < len(file); size++ {
		whole, _ := slices.BinarySearch(ends, size+1)
		got, err := read(bytes.NewReader(file[:size]))
		require.ErrorIs(t, err, ErrIncomplete, "cut at %d", size)
		require.Equal(t, chunks([]int{0, 1}[:whole]...), got, "cut at %d", size)
	}
	got, err := read(iotest.OneByteReader(bytes.NewReader(slices.Concat(file, file))))
	require.NoError(t, err)
	assert.Equal(t, chunks(0, 1, 2), got, "each event comes once")
}

func TestDamagedAnywhere(t *testing.T) {
	file, ends := sample(t)
	for at := range file {
		damaged, _ := slices.BinarySearch(ends, at+1)
		flipped := bytes.Clone(file)
		flipped[at] ^= 0x10
		for how, input := range map[string][]byte{"flipped": flipped, "deleted": slices.Delete(bytes.Clone(file), at, at+1)} {
			got, err := read(bytes.NewReader(input))
			require.ErrorIs(t, err, ErrIncomplete, "byte %d %s", at, how)
			require.Equal(t, chunks(slices.Delete([]int{0, 1, 2}, damaged, damaged+1)...), got, "byte %d %s", at, how)
		}
	}
	_, err := read(bytes.NewReader(slices.Delete(file, ends[0], ends[1])))
	assert.ErrorContains(t, err, "chunks are missing")
}

// edited returns the sample with a change to its first header, which stays valid.
func edited(t *testing.T, change func(header []byte)) io.Reader {
	file, _ := sample(t)
	change(file)
	Chunk(file).Number(0, false)
	return bytes.NewReader(file)
}

func TestWhatIsNotReadable(t *testing.T) {
	for want, in := range map[string]io.Reader{
		"not a Fermata recording: it is empty": strings.NewReader(""),
		"not a Fermata recording":              strings.NewReader(`{"json": true}`),
		"not a Fermata":                        rand.NewChaCha8([32]byte{}), // which has no end
		"newer format: version 3":              edited(t, func(h []byte) { le.PutUint16(h[versionAt:], 3) }),
		"claims 4294967295 bytes":              edited(t, func(h []byte) { le.PutUint32(h[rawAt:], 1<<32-1) }),
		"chunk at byte 0 is damaged":           edited(t, func(h []byte) { le.PutUint32(h[rawAt:], 10) }),
		"timeout":                              iotest.ErrReader(iotest.ErrTimeout),
		"byte 0 is damaged":                    bytes.NewReader(newChunk(nil, contentEvents, nil, binary.AppendUvarint(appendText(nil, "{}"), 1<<40)).Number(0, true)),
	} {
		_, err := read(in)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzFile(f *testing.F) {
	file, _ := sample(f)
	golden, err := os.ReadFile("testdata/v1.fermata")
	require.NoError(f, err)
	f.Add(file)
	f.Add(golden)
	golden, err = os.ReadFile("testdata/v2.fermata")
	require.NoError(f, err)
	f.Add(golden)
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := read(bytes.NewReader(file)); err == nil {
			assert.True(t, bytes.HasPrefix(file, []byte(magic)))
		}
	})
}

// FuzzPayload gets past the checksums, to the decoder.
func FuzzPayload(f *testing.F) {
	file, ends := sample(f)
	payload, err := decompressor().DecodeAll(file[headerSize:ends[0]], make([]byte, 0, ChunkSize))
	require.NoError(f, err)
	f.Add(payload, false)
	golden, err := os.ReadFile("testdata/v1.fermata")
	require.NoError(f, err)
	payload, err = decompressor().DecodeAll(golden[headerSize:], make([]byte, 0, ChunkSize))
	require.NoError(f, err)
	f.Add(payload, true)
	f.Fuzz(func(t *testing.T, payload []byte, version1 bool) {
		chunk := newChunk(nil, contentEvents, nil, payload)
		if version1 {
			le.PutUint16(chunk[versionAt:], 1)
		}
		got, err := read(bytes.NewReader(chunk.Number(0, true)))
		assert.LessOrEqual(t, len(got), len(payload))
		if err != nil {
			assert.ErrorIs(t, err, ErrIncomplete)
		}
	})
}

func TestWhatALaterReleaseAddsIsPassedOver(t *testing.T) {
	got, err := read(edited(t, func(h []byte) { h[contentAt] = 9 }))
	require.NoError(t, err)
	assert.Equal(t, chunks(1, 2), got)
}

func TestAnEventIsNewExactlyIfItsIDIs(t *testing.T) {
	schema := &event.Schema{Name: "test.event"}
	schema.Add(event.Field{Name: "n", Type: event.Int})
	for seed := range uint64(20) {
		random, seen := rand.New(rand.NewPCG(seed, 0)), map[event.ID]bool{}
		var file bytes.Buffer
		var want []int64
		var arena event.Arena
		for range 6 {
			_, err := Write(&file, Info{}, func(yield func(event.Record, event.ID) bool) {
				for range 4 {
					first := event.MakeID(random.Uint64N(2)*event.MaxSeries, random.Uint64N(3*pageIDs))
					for id := first; id < first+pageIDs && yield(arena.Assemble(schema, 0, 0, []uint64{uint64(id)}, nil, nil), id); id++ {
						if !seen[id] {
							seen[id], want = true, append(want, int64(id))
						}
					}
				}
			})
			require.NoError(t, err)
		}
		got, err := read(&file)
		require.NoError(t, err)
		require.True(t, slices.Equal(want, got), "seed %d", seed)
	}
}
