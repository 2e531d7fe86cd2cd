//go:build linux && (amd64 || arm64) && !purego

package clock

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUntrustedCounterIsNotRead(t *testing.T) {
	defer func(was bool) { usesCounter = was }(usesCounter)
	usesCounter = false
	before, now, after := monotonic(), Now(), monotonic()
	assert.True(t, before <= now && now <= after)
}
