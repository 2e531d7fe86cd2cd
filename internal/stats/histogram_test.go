package stats_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/stats"
)

func TestNamesWithIDsDoNotKeepOthersOutForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h stats.Histogram
		r := h.NewReader()
		countedAs := func(operation string) string {
			h.Observe(stats.Key{Operation: operation}, 1)
			return r.Take()[0].Operation
		}
		for i := range 99 {
			countedAs(fmt.Sprint("flush ", i))
		}
		assert.Equal(t, "busy", countedAs("busy"))
		for range 10 {
			assert.Equal(t, stats.Other, countedAs("checkpoint"))
			time.Sleep(time.Minute)
			countedAs("busy")
		}
		assert.Equal(t, stats.Other, countedAs("flush 100"), "it has come only once")
		assert.Equal(t, "checkpoint", countedAs("checkpoint"))
		assert.Equal(t, "busy", countedAs("busy"))
	})
}
