//go:build !amd64 || purego || race || explore

package percpu

import (
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sched/explore"
)

// FillTopByte gives the top byte of word, which must be zero, that of value. It returns
// the first and third bytes, or-ed, which only when exploring may be out of date.
func FillTopByte(word *atomic.Uint32, value uint32) (rest byte) {
	early := word.Load()
	buffered := explore.BufferStore()
	old := word.Or(value &^ (1<<24 - 1))
	if buffered {
		old = early
	}
	return byte(old | old>>16)
}
