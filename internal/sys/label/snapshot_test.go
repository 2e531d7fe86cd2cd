package label_test

import (
	"context"
	"runtime/pprof"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/sys/label"
)

//go:noinline
func descend(depth int, bottom func()) {
	if depth == 0 {
		bottom()
	} else {
		descend(depth-1, bottom)
	}
}

func TestAStackThatWasTruncatedMayHaveHadTheMarker(t *testing.T) {
	label.EachProfileFormat(t, testTruncatedStacks)
}

func testTruncatedStacks(t *testing.T) {
	var there, ended sync.WaitGroup
	over := make(chan struct{})
	defer ended.Wait()
	defer close(over)
	for id, depths := range map[label.ID][]int{1: {3}, 2: {3, 2000}, 3: {2000, 2000}} {
		for _, depth := range depths {
			there.Add(1)
			ended.Go(func() {
				pprof.SetGoroutineLabels(id.On(context.Background(), ""))
				descend(depth, func() { there.Done(); <-over })
			})
		}
	}
	there.Wait()
	snapshot := label.Take(func() {})
	assert.Empty(t, snapshot.Stack(1, "main.marker"), "it is whole, and has no marker")
	assert.Greater(t, len(snapshot.Stack(2, "main.marker").Frames()), 20, "only one may have it")
	assert.Empty(t, snapshot.Stack(3, "main.marker"), "either may")
}
