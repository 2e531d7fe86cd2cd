//go:build (amd64 || arm64) && !purego

package goroutine

import (
	"slices"
	"sync"
	"sync/atomic"
)

// searched is how many bytes of Go's g are searched for the id. A g has over 400, and its id is at 152 in Go 1.26.
const searched = 320

// idOffset is where Go's g keeps its id, or 0 if that is not known.
var idOffset atomic.Uintptr

// wordOfG reads the calling goroutine's g.
func wordOfG(offset uintptr) uint64

// ID returns the calling goroutine's id. After [Prepare] it takes about a nanosecond.
func ID() uint64 {
	if offset := idOffset.Load(); offset != 0 {
		return wordOfG(offset)
	}
	return FromTraceback()
}

// Prepare finds where this Go keeps a goroutine's id. It is not done at start, because it starts goroutines.
var Prepare = sync.OnceFunc(func() { idOffset.Store(findOffset(wordOfG)) })

// findOffset returns the one offset at which each of several goroutines has its own id, or else 0.
func findOffset(read func(offset uintptr) uint64) uintptr {
	var candidates []uintptr
	for offset := uintptr(8); offset < searched; offset += 8 {
		candidates = append(candidates, offset)
	}
	for range 4 {
		var wg sync.WaitGroup
		wg.Go(func() {
			id := FromTraceback()
			candidates = slices.DeleteFunc(candidates, func(offset uintptr) bool { return read(offset) != id })
		})
		wg.Wait()
	}
	if len(candidates) != 1 {
		return 0
	}
	return candidates[0]
}
