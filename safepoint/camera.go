package safepoint

import (
	"runtime"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/sys/label"
)

const (
	// Resting 20 times as long as a capture took keeps captures under 5% of one
	// processor. One that took more than 30 µs a goroutine was mostly waiting to run.
	captureRest      = 20
	costPerGoroutine = 30 * time.Microsecond
	minCaptureRest   = 20 * time.Millisecond
	maxCaptureRest   = 10 * time.Second
)

// A camera takes goroutine profiles at a limited rate, on a timer's goroutine, so no
// deadline waits for one. Each profile serves all who have asked since the last.
type camera struct {
	mu      sync.Mutex
	busy    bool // a timer is set, or running
	next    time.Time
	waiting []func() *shot
}

// A shot is one use of a profile.
type shot struct {
	taken   func() // called as soon as the profile's instant is known to have passed
	develop func(*label.Snapshot)
}

// request calls prepare just before the next profile. It returns nil if it no longer needs one.
func (c *camera) request(prepare func() *shot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, prepare)
	c.schedule()
}

func (c *camera) schedule() {
	if !c.busy && len(c.waiting) > 0 {
		c.busy = true
		time.AfterFunc(time.Until(c.next), c.shoot)
	}
}

func (c *camera) shoot() {
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = nil
	c.mu.Unlock()

	var shots []*shot
	for _, prepare := range waiting {
		if s := prepare(); s != nil {
			shots = append(shots, s)
		}
	}
	var rest time.Duration
	if start := time.Now(); len(shots) > 0 {
		snapshot := label.Take(func() {
			for _, s := range shots {
				s.taken()
			}
		})
		for _, s := range shots {
			s.develop(snapshot)
		}
		cost := min(time.Since(start), time.Duration(runtime.NumGoroutine())*costPerGoroutine)
		rest = min(max(captureRest*cost, minCaptureRest), maxCaptureRest)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy, c.next = false, time.Now().Add(rest)
	c.schedule()
}
