//go:build (amd64 || arm64) && !purego

package goroutine

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheIDIsThatOfATraceback(t *testing.T) {
	assert.Equal(t, FromTraceback(), ID(), "before Prepare")
	Prepare()
	assert.NotZero(t, idOffset.Load())
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			assert.Positive(t, ID())
			assert.Equal(t, FromTraceback(), ID())
		})
	}
	wg.Wait()
}

func TestAnIDThatIsMissingOrAmbiguousIsNotFound(t *testing.T) {
	assert.Zero(t, findOffset(func(uintptr) uint64 { return 0 }))
	assert.Zero(t, findOffset(func(uintptr) uint64 { return FromTraceback() }))
}
