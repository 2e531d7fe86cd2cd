package capture

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/spans"
)

const (
	// recordedPerSecond is how many requests that are not exported the recorder is asked to keep.
	recordedPerSecond = 512
	// maxKinds bounds the kinds that are counted in one second. Further ones are ranked by their reason.
	maxKinds = 4096
)

type kind = catalog.NotableKind

// A judge keeps notable requests within two budgets. The more of its kind and of its reason have come
// lately, the more of a budget a request must leave, up to half. So a storm of one kind cannot keep
// another kind out, nor can failures whose names all differ keep slow requests out.
type judge struct {
	notable atomic.Uint64

	mu              sync.Mutex
	exports, keeps  spans.Budget
	counts, earlier map[kind]int // in this second, and in the one before
	second          time.Time
}

func (j *judge) init(spansPerSecond int) {
	j.exports, j.keeps = spans.NewBudget(spansPerSecond), spans.NewBudget(recordedPerSecond)
	j.counts, j.second = map[kind]int{}, time.Now()
}

// admitToExport reports whether so many spans of a request may be exported.
func (j *judge) admitToExport(k kind, n int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.exports.Take(n, j.rank(k))
}

// admitToRecorder reports whether the recorder is to keep a request that is not exported after all.
func (j *judge) admitToRecorder(k kind) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.keeps.Take(1, j.rank(k))
}

// admitLate reports whether one more span of a request that was admitted may be exported.
func (j *judge) admitLate() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.exports.Take(1, 0)
}

// rank counts a request, and returns the share of a budget that it must leave. It needs j.mu.
func (j *judge) rank(k kind) spans.Rank {
	if now := time.Now(); now.Sub(j.second) >= time.Second {
		j.earlier = j.counts
		if now.Sub(j.second) >= 2*time.Second {
			j.earlier = nil
		}
		j.counts, j.second = map[kind]int{}, now
	}
	return j.commonness(kind{Reason: k.Reason, Magnitude: anyMagnitude})*5/16 + j.commonness(k)*3/16
}

// anyMagnitude is in the kind that counts all the requests with one reason.
const anyMagnitude = -1

// commonness counts a request of a kind, and returns from 0 for the first lately to 1 from the 128th. It needs j.mu.
func (j *judge) commonness(k kind) spans.Rank {
	seen := j.counts[k] + j.earlier[k]
	if j.counts[k] > 0 || len(j.counts) < maxKinds || k.Magnitude == anyMagnitude {
		j.counts[k]++
	}
	return min(spans.Rank(bits.Len(uint(seen)))/8, 1)
}
