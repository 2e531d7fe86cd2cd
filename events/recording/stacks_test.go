package recording_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

// descend reaches fn by a stack that spells path in binary.
//
//go:noinline
func descend(path int64, fn func()) {
	switch {
	case path == 1:
		fn()
	case path%2 == 0:
		even(path, fn)
	default:
		odd(path, fn)
	}
}

//go:noinline
func even(path int64, fn func()) { descend(path/2, fn) }

//go:noinline
func odd(path int64, fn func()) { descend(path/2, fn) }

func pathOf(stack string) int64 {
	path := int64(1)
	for line := range strings.Lines(stack) {
		if strings.HasSuffix(line, ".even\n") {
			path *= 2
		} else if strings.HasSuffix(line, ".odd\n") {
			path = 2*path + 1
		}
	}
	return path
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStacksNeverRunOut(t *testing.T) {
	const distinct = 70_000
	rec, s := start(t, "test.number:stack, vm.operation"), safepoint.New()
	before := heapInUse()
	for path := int64(1); path <= distinct; path++ {
		descend(path, func() {
			numbered.Emit(bg, number{N: path})
			require.NoError(t, s.Quiesce(bg, "op"))
		})
	}
	assert.Less(t, heapInUse()-before, int64(32<<20), "the ring is 16 MiB")

	all, _ := dump(t, rec)
	require.Greater(t, len(all), 10_000)
	for _, e := range all[len(all)-10_000:] {
		if e.Name() == "test.number" {
			require.Equal(t, testutil.Field[int64](t, e, "n"), pathOf(e.Stack()))
		} else {
			require.Contains(t, testutil.Field[string](t, e, "caller"), "TestStacksNeverRunOut")
		}
	}
}
