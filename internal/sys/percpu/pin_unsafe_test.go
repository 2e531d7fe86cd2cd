//go:build !purego && !race

package percpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPinningWorksInThisGo(t *testing.T) { assert.True(t, pinningWorks) }

func TestFaultyPinningGivesWayToThePortableTwin(t *testing.T) {
	defer func(was bool) { pinningWorks = was }(pinningWorks)
	calls := -1
	for name, pin := range map[string]func() int{
		"negative":  func() int { return -1 },
		"not a P's": func() int { return 1 << 20 },
		"changing":  func() int { calls++; return calls },
	} {
		pinningWorks = checkPinning(pin, func() {})
		require.False(t, pinningWorks, name)
	}
	outer, inner := Pin(), Pin()
	Unpin(inner)
	Unpin(outer)
	assert.NotEqual(t, outer, inner, "only the twin gives one goroutine two indexes")
	TestAnIndexHasOneUserAtATime(t)
}
