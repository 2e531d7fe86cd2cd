//go:build (amd64 || arm64) && !purego

package stack

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// assertWalkIsRight compares Walk with Go's own traceback, at depths that make the stack grow.
//
//go:noinline
func assertWalkIsRight(t *testing.T, depth int) {
	var walked, want [MaxDepth]uintptr
	got := Name(walked[:Walk(walked[:])])
	require.Equal(t, Name(want[:runtime.Callers(2, want[:])]), got)
	if depth > 0 {
		assertWalkIsRight(t, depth-1)
	}
}

func restoreAfter(t *testing.T) {
	t.Cleanup(func() { boundsOffset, framePointersWork = 0, true })
}

func TestFramePointersWorkInThisGo(t *testing.T) {
	require.True(t, framePointersWork)
	assertWalkIsRight(t, 40)
}

func TestMovedBoundsGiveWayToThePortableTwin(t *testing.T) {
	restoreAfter(t)
	for boundsOffset = 8; boundsOffset <= 256; boundsOffset += 8 {
		checkFramePointers(Walk)
		require.False(t, framePointersWork, "at offset %d", boundsOffset)
		assertWalkIsRight(t, 40)
	}
}

func TestAnotherFrameLayoutGivesWayToThePortableTwin(t *testing.T) {
	restoreAfter(t)
	for name, walk := range map[string]func([]uintptr) int{
		"no frame pointers": func([]uintptr) int { return 0 },
		"other words":       func(pcs []uintptr) int { return copy(pcs, []uintptr{1, 2, 3, 4}) },
		"a broken chain":    func(pcs []uintptr) int { return runtime.Callers(3, pcs[:1]) },
	} {
		checkFramePointers(walk)
		require.False(t, framePointersWork, name)
		assertWalkIsRight(t, 3)
	}
}
