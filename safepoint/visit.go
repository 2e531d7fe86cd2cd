package safepoint

import "time"

// The target's side of a handshake.

// announceSafe tells the handshakes that wait for a safe worker. The caller holds
// the shard's lock.
func (w *Worker) announceSafe() {
	for _, d := range w.visits.owed {
		d.round.handshake.markReady(d)
	}
}

// never stands for a visit that its caller will not wait for.
var never = make(chan struct{})

// visitToWaitFor returns a channel to wait on if the worker is claimed, has just offered
// itself, or lingers. offers is as for tryAdmit. The caller holds the shard's lock.
func (w *Worker) visitToWaitFor(offers *int) <-chan struct{} {
	v := &w.visits
	v.done, v.lingering = nil, false
	if offers == nil {
		if v.claimed {
			return never
		}
		return nil
	}
	if *offers == unknownOffers {
		*offers = len(v.owed)
	}
	if !v.claimed && *offers > 0 && len(v.owed) > 0 {
		d := v.owed[0]
		select {
		case w.s.visitToken <- struct{}{}:
			w.claim(d)
			d.round.handshake.offers <- d
		default:
			if v.lingering = d.missTurn(); v.lingering {
				w.announceSafe()
			}
		}
	}
	if !v.claimed && !v.lingering {
		return nil
	}
	*offers = max(*offers-1, 0)
	v.done = make(chan struct{})
	return v.done
}

// claim is called with the token and the shard's lock.
func (w *Worker) claim(d *debt) {
	w.visits.claimed, w.visits.lingering = true, false
	w.s.visiting.Store(d)
}

// missTurn notes that the target was at a safe point while the token was taken, and
// reports whether it should wait there: other handshakes may never leave the token free.
// It waits once at most for any one callback, so a hung one cannot freeze it.
func (d *debt) missTurn() (linger bool) {
	d.since.Store(int64(d.round.now())) // it is not to blame for the time so far
	d.sighting.Store(nil)
	other := d.round.s.visiting.Load()
	if other == nil || other.round == d.round {
		return false
	}
	if d.misses++; d.misses < 2 || d.waitedFor == other {
		return false
	}
	d.waitedFor = other
	return true
}

// awaitVisit waits for done, or reports false if giveUp comes first.
func (w *Worker) awaitVisit(done, giveUp <-chan struct{}) (released bool) {
	var enough <-chan time.Time
	w.shard.mu.Lock()
	lingering := w.visits.lingering
	w.shard.mu.Unlock()
	if lingering {
		timer := time.NewTimer(min(w.s.patienceLimit, defaultPatienceLimit))
		defer timer.Stop()
		enough = timer.C
	}
	select {
	case <-done:
		return true
	case <-enough:
		return true
	case <-giveUp:
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.visits.done, w.visits.lingering = nil, false
	w.announceSafe()
	return false
}
