package source

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/format"
)

func TestADumpFillsWhatTheStreamLost(t *testing.T) {
	dir := t.TempDir()
	// A chunk is the seconds that it covers, and has an event at each odd one.
	for name, chunks := range map[string][][2]int64{"stream-1": {{0, 2}, {4, 6}}, "dump-1": {{0, 6}}} {
		var file []byte
		for i, c := range chunks {
			var e format.Encoder
			for s := c[0] + 1; s < c[1]; s += 2 {
				e.Add(event.LostRecord(time.Unix(s, 0), time.Unix(s, 0), event.LostFields{}))
			}
			chunk, err := e.Finish(format.Info{ID: "run", From: time.Unix(c[0], 0), To: time.Unix(c[1], 0)})
			require.NoError(t, err)
			file = append(file, chunk.Number(uint32(i), i == len(chunks)-1)...)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".fermata"), file, 0o600))
	}
	src, err := Path(dir)
	require.NoError(t, err)
	var seconds []int64
	require.NoError(t, src.Each(t.Context(), func(r event.Record) bool { seconds = append(seconds, r.End().Unix()); return true }))
	assert.ElementsMatch(t, []int64{1, 3, 5}, seconds)
}
