package spans

import "time"

// A Rank is how much of a budget a span must leave for better ones, as a share of a full one.
type Rank float64

// The ranks of the bridge's spans.
const (
	slowStop  Rank = 0
	slowWait  Rank = 0.25
	plainStop Rank = 0.375
	other     Rank = 0.5
)

// A Budget is a token bucket that holds one second of spans.
type Budget struct {
	perSecond float64 // 0 is no limit
	tokens    float64
	filled    time.Time
}

// NewBudget returns one that is full.
func NewBudget(perSecond int) Budget {
	return Budget{float64(perSecond), float64(perSecond), time.Now()}
}

// PerSecond returns the budget's size.
func (b *Budget) PerSecond() int { return int(b.perSecond) }

func (b *Budget) fill(now time.Time) {
	b.tokens = min(b.tokens+now.Sub(b.filled).Seconds()*b.perSecond, b.perSecond)
	b.filled = now
}

// Take reports whether n spans fit. Any number may overdraw a budget that is full.
func (b *Budget) Take(n int, r Rank) bool {
	if b.perSecond == 0 {
		return true
	}
	need := min(float64(n)+float64(r)*b.perSecond, b.perSecond)
	b.fill(time.Now())
	if b.tokens < need {
		return false
	}
	b.tokens -= float64(n)
	return true
}

// refund returns the tokens of spans that the sampler dropped, which cost the queue nothing.
func (b *Budget) refund(n int) { b.tokens += float64(n) }
