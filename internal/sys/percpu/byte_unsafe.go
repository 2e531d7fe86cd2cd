//go:build amd64 && !purego && !race && !explore

package percpu

import (
	"sync/atomic"
	"unsafe"
)

// FillTopByte gives the top byte of word, which must be zero, that of value. Others may
// change the rest of the word meanwhile, but only by atomic read-modify-writes.
//
// It returns the first and third bytes, or-ed. Like a Counter's store this is a release and
// no fence, so those may be from a moment before others can see the new byte. They are
// loaded by themselves because a load of the whole word would wait for the store.
func FillTopByte(word *atomic.Uint32, value uint32) (rest byte) {
	bytes := (*[4]byte)(unsafe.Pointer(word))
	bytes[3] = byte(value >> 24)
	return bytes[0] | bytes[2]
}
