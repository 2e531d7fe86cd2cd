package runtime

// Loans
//
// A slot user that stays silent is stuck, and the runtime adds a slot in its place until
// it polls or gives up its own. A loan for a task in an undeclared wait costs nothing, so
// it is made at once. A loan for a task that computes adds to the competition for
// processors, which makes other tasks silent too. So that loan is made late, and only if
// a processor is free or the queue has stopped.
//
// Go does not say which goroutines wait, only how many do not. If more slot users are in
// their own code than that, the ones that have been silent longest are taken to be waiting.

import (
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/sys/gostats"
)

// stuckAfter is how long a task that may be computing is silent before it is stuck. It is
// longer than Go keeps a goroutine waiting behind another, and than the kernel usually
// keeps a thread.
const stuckAfter = 25 * time.Millisecond

// demand is how many goroutines, the monitor aside, have or want a processor.
type demand struct {
	running, runnable int
	known             bool
}

func readDemand() demand {
	running, runnable, known := gostats.Demand()
	return demand{max(running-1, 0), runnable, known}
}

// lend makes the loans that are due, and reports whether it made any. It needs rt.mu.
func (rt *Runtime) lend(silent []*Task, busySlots int, d demand, now time.Time) (lent bool) {
	m := &rt.monitor
	var users []*runner
	unexplained, computing := busySlots-d.running-d.runnable, 0
	for _, t := range silent {
		if t.permit != ownSlot {
			continue
		}
		users = append(users, t.runner)
		if t.runner.silence.waiting {
			unexplained--
		} else if t.runner.stuck.Load() {
			computing++
		}
	}
	slices.SortStableFunc(users, func(a, b *runner) int { return a.silence.since.Compare(b.silence.since) })
	for _, r := range users {
		if d.known && unexplained > 0 && !r.silence.waiting {
			r.silence.waiting = true
			unexplained--
		}
		queueStopped := now.Sub(m.progressAt) >= stuckAfter*time.Duration(1+computing)
		useful := d.runnable == 0 || queueStopped
		if !d.known {
			useful = now.Sub(m.lentAt) >= stuckAfter // a slow pace does little harm, whatever the tasks do
		}
		due := r.silence.waiting || r.silence.isLong(now) && useful
		if due && !r.stuck.Load() && rt.loans < rt.loanLimit {
			r.stuck.Store(true)
			rt.loans++
			lent, m.progressAt, m.lentAt = true, now, now
		}
	}
	return lent
}

func (s silence) isLong(now time.Time) bool { return now.Sub(s.since) >= stuckAfter }

// repay ends the loan in place of r's slot, if there is one. The extra slot goes when
// some task next gives one up. It needs rt.mu.
func (rt *Runtime) repay(r *runner) {
	if r.stuck.Load() {
		r.stuck.Store(false)
		rt.loans--
	}
}
