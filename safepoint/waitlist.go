package safepoint

import (
	"slices"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/sched/list"
)

// A waitList is the handshakes and grace periods that have had to wait, oldest first.
type waitList struct {
	mu       sync.Mutex
	rounds   list.List[round]
	reported time.Time // when an AfterQuiesce function last was
}

// list shows the round to those who ask what is in progress, until it ends.
func (r *round) list() {
	r.s.waits.mu.Lock()
	defer r.s.waits.mu.Unlock()
	r.link.Item = r
	r.s.waits.rounds.PushBack(&r.link)
}

func (l *waitList) all() []*round {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(l.rounds.All())
}
