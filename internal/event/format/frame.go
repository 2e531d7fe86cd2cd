// Package format writes and reads recordings. docs/format.md is its specification.
package format

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Version is the format that is written.
const Version = 2

// The errors that reading can end with, beside the source's own.
var (
	ErrNotRecording = errors.New("not a Fermata recording")
	ErrNewer        = errors.New("written in a newer format")
	ErrIncomplete   = errors.New("the recording is incomplete")
)

// magic begins every chunk. The first byte shows a transfer that kept only seven bits.
const magic = "\x89FERMATA"

// The offsets in a chunk's header.
const (
	versionAt    = 8
	flagsAt      = 10
	contentAt    = 11
	sequenceAt   = 12
	rawAt        = 16
	storedAt     = 20
	payloadSumAt = 24
	headerSumAt  = 28
	headerSize   = 32
)

const (
	flagLast = 1

	// What a chunk holds. A later release may add other kinds.
	contentEvents  = 0
	contentGoTrace = 1

	// maxPayload bounds a chunk, compressed or not, and so a reader's memory.
	maxPayload = 8 << 20
	maxRereads = 16
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// With fixed options these cannot fail, and they start no goroutine.
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPayload), zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

func validHeader(header []byte) bool {
	return string(header[:len(magic)]) == magic && le.Uint32(header[headerSumAt:]) == checksum(header[:headerSumAt])
}

// A Chunk is a header and a compressed payload, ready to be written once it is numbered.
type Chunk []byte

// newChunk stores plain as it is, and then payload compressed.
func newChunk(buf []byte, content byte, plain, payload []byte) Chunk {
	c := append(append(buf[:0], magic...), make([]byte, headerSize-len(magic))...)
	c = compressor().EncodeAll(payload, append(c, plain...))
	c[contentAt] = content
	le.PutUint16(c[versionAt:], Version)
	le.PutUint32(c[rawAt:], uint32(len(payload)))
	le.PutUint32(c[storedAt:], uint32(len(c)-headerSize))
	le.PutUint32(c[payloadSumAt:], checksum(c[headerSize:]))
	return c
}

// Number gives the chunk its place in a file, from 0, and returns its bytes.
func (c Chunk) Number(sequence uint32, last bool) []byte {
	c[flagsAt] = 0
	if last {
		c[flagsAt] = flagLast
	}
	le.PutUint32(c[sequenceAt:], sequence)
	le.PutUint32(c[headerSumAt:], checksum(c[:headerSumAt]))
	return c
}
