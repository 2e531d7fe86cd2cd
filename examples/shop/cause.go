package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// slow is how long a planted delay lasts.
	slow = 200 * time.Millisecond
	// jobGap is the rest between two runs of a cause's job.
	jobGap = 150 * time.Millisecond
	// strikeGap is the least time between two strikes of one cause. It exceeds slow, so that
	// struck requests do not pile up into a second cause, such as a full pool.
	strikeGap = 300 * time.Millisecond
)

// A cause is one way to make requests slow. It acts through its job, or through
// code that asks [shop.planted] or [shop.strikes] about its name.
type cause struct {
	name, about string
	path        string                             // the route that it slows
	rate        int                                // the requests a second that it needs there, if more than defaultRate
	prepare     func(*shop)                        // if set, runs before the shop serves
	job         func(*shop, context.Context) error // if set, runs again and again while the cause is planted
}

var allCauses = slices.Concat(
	[]cause{{name: "none", path: "/quote", about: "nothing is wrong; the decoys run, as they always do"}},
	lockCauses, poolCauses, channelCauses, systemCauses, callCauses, sleepCauses, cpuCauses, pauseCauses)

func parseCauses(names string) ([]cause, error) {
	var causes []cause
	for name := range strings.SplitSeq(names, ",") {
		name = strings.ToLower(strings.TrimSpace(name))
		named := func(c cause) bool { return c.name == name }
		i := slices.IndexFunc(allCauses, named)
		if i < 0 {
			return nil, fmt.Errorf("there is no cause %q; -cause help lists them", name)
		}
		if !slices.ContainsFunc(causes, named) {
			causes = append(causes, allCauses[i])
		}
	}
	return causes, nil
}

// plant makes the causes act until remove is called, which waits for their jobs to finish.
func (s *shop) plant(causes []cause) (remove func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var jobs sync.WaitGroup
	strikes := strikeTimes{}
	for _, c := range causes {
		strikes[c.name] = new(atomic.Pointer[time.Time])
		if c.job != nil {
			jobs.Go(func() { s.repeat(ctx, c.job) })
		}
	}
	s.strikeTimes.Store(&strikes)
	return func() {
		s.strikeTimes.Store(new(strikeTimes))
		cancel()
		jobs.Wait()
	}
}

// repeat runs job until ctx ends, and lets the last run finish.
func (s *shop) repeat(ctx context.Context, job func(*shop, context.Context) error) {
	for ctx.Err() == nil {
		warn(job(s, context.WithoutCancel(ctx)))
		select {
		case <-ctx.Done():
		case <-time.After(jobGap):
		}
	}
}

// planted reports whether the named cause is planted now.
func (s *shop) planted(name string) bool {
	return (*s.strikeTimes.Load())[name] != nil
}

// strikes is like planted, but reports true only once in each strikeGap.
func (s *shop) strikes(name string) bool {
	last := (*s.strikeTimes.Load())[name]
	if last == nil {
		return false
	}
	now := time.Now()
	before := last.Load()
	return (before == nil || now.Sub(*before) >= strikeGap) && last.CompareAndSwap(before, &now)
}

// delay returns how long a peer is to take: slow if the named cause strikes, else quick.
func (s *shop) delay(name string) time.Duration {
	if s.strikes(name) {
		return slow
	}
	return quick
}

// strikeTimes holds when each planted cause last struck. The map never changes once it is stored,
// so that asking about a cause takes no lock that could show in the trace.
type strikeTimes map[string]*atomic.Pointer[time.Time]
