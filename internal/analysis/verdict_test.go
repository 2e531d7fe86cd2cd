package analysis

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALateWorkerIsNamedThoughWakingTookLonger(t *testing.T) {
	stop := &Stop{Stragglers: []Straggler{{Worker: "compactor", Cause: "computing"}}}
	waking, waiting := pausedPart(stop, releasing), pausedPart(stop, arriving)
	waking.Time, waiting.Time = 2800*time.Microsecond, 2200*time.Microsecond
	assert.Equal(t, MissingPoll, new(subject).judge(&Explanation{Length: 5 * time.Millisecond, Parts: []Part{waking, waiting}}).Cause)
}

func TestBriefWaitsForAProcessorDoNotExplainALongTask(t *testing.T) {
	_, blamed := correlate(&Explanation{Length: 2 * time.Second, Surroundings: Surroundings{
		Sampled: 2 * time.Second, Processors: 2, Runnable: 2, SchedLatencyMax: 8 * time.Millisecond,
	}})
	assert.False(t, blamed)
}
