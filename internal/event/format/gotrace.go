package format

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event/gotrace"
)

// A TracePiece is some of one generation of Go's execution trace.
type TracePiece struct {
	Recorder string `json:"id"`
	gotrace.Generation
	// Heartbeat is how often a timer fired in the process, which is never silent for much longer unless it is frozen.
	Heartbeat time.Duration `json:"heartbeat_ns"`
	Offset    int           `json:"offset"`
	Size      int           `json:"size"` // of the whole generation

	length     int
	compressed []byte
}

// pieceSize keeps a piece under maxPayload, even if it does not compress.
const pieceSize = 4 << 20

// TraceChunks returns the chunks of one generation, of which p describes all but the place and the size.
func TraceChunks(p TracePiece, data []byte) (chunks []Chunk) {
	p.Size = len(data)
	for part := range slices.Chunk(data, pieceSize) {
		description, _ := json.Marshal(p) // it fails only for a year past 9999
		chunks = append(chunks, slices.Clone(newChunk(nil, contentGoTrace, appendText(nil, string(description)), part)))
		p.Offset += len(part)
	}
	return chunks
}

// readPiece reports false if stored is not a piece.
func readPiece(stored []byte, length int) (p TracePiece, ok bool) {
	size, n := binary.Uvarint(stored)
	if n <= 0 || size > uint64(len(stored)-n) || json.Unmarshal(stored[n:][:size], &p) != nil {
		return p, false
	}
	p.length, p.compressed = length, stored[n+int(size):]
	return p, p.Offset >= 0 && length > 0 && p.Offset <= p.Size-length
}

// Keep returns a copy that stays valid after the call that was given p.
func (p TracePiece) Keep() TracePiece {
	p.compressed = slices.Clone(p.compressed)
	return p
}

// Length returns how many of the generation's bytes the piece has.
func (p TracePiece) Length() int { return p.length }

// Stored returns how much memory a kept piece takes.
func (p TracePiece) Stored() int { return len(p.compressed) }

// Bytes returns the piece's part of the trace.
func (p TracePiece) Bytes() ([]byte, error) {
	data, err := decompressor().DecodeAll(p.compressed, make([]byte, 0, p.length))
	if err != nil || len(data) != p.length {
		return nil, errors.New("a chunk of Go's trace is damaged")
	}
	return data, nil
}
