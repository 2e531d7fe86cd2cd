package safepoint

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

// visitToWaitFor returns a channel to wait on if the worker is claimed, or has just
// offered itself. offers is as for tryAdmit. The caller holds the shard's lock.
func (w *Worker) visitToWaitFor(offers *int) <-chan struct{} {
	v := &w.visits
	v.done = nil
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
		select {
		case w.s.visitToken <- struct{}{}:
			v.claimed = true
			v.owed[0].round.handshake.offers <- v.owed[0]
		default:
		}
	}
	if !v.claimed {
		return nil
	}
	*offers = max(*offers-1, 0)
	v.done = make(chan struct{})
	return v.done
}

// awaitVisit waits for done, or reports false if giveUp comes first.
func (w *Worker) awaitVisit(done, giveUp <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-giveUp:
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.visits.done = nil
	w.announceSafe()
	return false
}
