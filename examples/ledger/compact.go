package main

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/fermata-go/fermata/safepoint"
)

// keptEntries is how much of an account's history outlives a compaction.
const keptEntries = 8

// compact frees old history. It polls after each account, so it delays no stop, unless
// it is told to straggle first.
func (b *book) compact(w *safepoint.Worker, straggle time.Duration) {
	hashWithoutPolling(w, straggle)
	for id := range b.accounts {
		b.trim(id)
		w.Poll()
	}
}

func (b *book) trim(id int) {
	defer b.lock(id).Unlock()
	if history := b.accounts[id].History; len(history) > keptEntries {
		b.accounts[id].History = slices.Clone(history[len(history)-keptEntries:])
	}
}

// hashWithoutPolling is the mistake that this example is here to show: a long loop with
// no safe point. The straggler's stack in a stop's trace leads to it.
func hashWithoutPolling(w *safepoint.Worker, d time.Duration) {
	ctx := w.Context()
	var digest [sha256.Size]byte
	for start := time.Now(); time.Since(start) < d && ctx.Err() == nil; { //fermata:ignore the deliberate straggler
		digest = sha256.Sum256(digest[:])
	}
}
