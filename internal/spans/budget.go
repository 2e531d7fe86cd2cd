package spans

import "time"

// A rank is how much of the budget a span must leave for better ones.
type rank float64

// The ranks, as shares of a full budget.
const (
	slowStop  rank = 0
	slowWait  rank = 0.25
	plainStop rank = 0.375
	other     rank = 0.5
)

// A budget is a token bucket that holds one second of spans.
type budget struct {
	perSecond float64 // 0 is no limit
	tokens    float64
	filled    time.Time
}

func (b *budget) fill(now time.Time) {
	b.tokens = min(b.tokens+now.Sub(b.filled).Seconds()*b.perSecond, b.perSecond)
	b.filled = now
}

// take reports whether n spans fit. A slow stop may overdraw a budget that is too small for it.
func (b *budget) take(n int, r rank) bool {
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
func (b *budget) refund(n int) { b.tokens += float64(n) }
