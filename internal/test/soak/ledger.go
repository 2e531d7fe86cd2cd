//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"

	"github.com/fermata-go/fermata/safepoint"
)

const (
	shards, accounts = 8, 64
	opening          = 1000
)

// A ledger's balances add up at every safe point, and at no other moment of a transfer.
type ledger struct {
	path   string
	shards [shards]struct {
		sync.Mutex
		balances [accounts]int
	}
	rates atomic.Pointer[rates]
}

// rates stands for something that is freed by hand.
type rates struct{ freed bool }

type snapshot [shards][accounts]int

func (s *snapshot) check(when string) {
	sum := 0
	for _, shard := range s {
		for _, balance := range shard {
			sum += balance
		}
	}
	insist(sum == shards*accounts*opening, "the ledger adds up to %d %s", sum, when)
}

func openLedger(path string) *ledger {
	l := &ledger{path: path}
	l.rates.Store(new(rates))
	var saved snapshot
	if data, err := os.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
		for i := range shards * accounts {
			saved[i/accounts][i%accounts] = opening
		}
	} else {
		check(errors.Join(err, json.Unmarshal(data, &saved)))
	}
	saved.check("after a restart")
	for i := range l.shards {
		l.shards[i].balances = saved[i]
	}
	return l
}

func (l *ledger) transfer(w *safepoint.Worker) {
	rates := l.rates.Load()
	from := rand.IntN(shards - 1)
	a, b := &l.shards[from], &l.shards[from+1+rand.IntN(shards-1-from)]
	w.Lock(a)
	defer a.Unlock()
	w.Lock(b)
	defer b.Unlock()
	amount := rand.IntN(21) - 10
	w.Critical(func() {
		a.balances[rand.IntN(accounts)] -= amount
		w.Poll()
		b.balances[rand.IntN(accounts)] += amount
	})
	w.Poll()
	insist(!rates.freed, "a reader saw freed rates")
	w.Quiescent()
}

// checkpoint reads the balances with no lock, so that the race detector checks the stop too.
func (l *ledger) checkpoint(ctx context.Context, s *safepoint.Synchronizer) error {
	var copied snapshot
	err := s.StopTheWorld(ctx, "checkpoint", func(context.Context) error {
		for i := range l.shards {
			copied[i] = l.shards[i].balances
		}
		return nil
	})
	if err != nil {
		return err
	}
	copied.check("at a checkpoint")
	data, err := json.Marshal(copied)
	check(err)
	if os.WriteFile(l.path+".new", data, 0o600) == nil { // the disk may be full
		check(os.Rename(l.path+".new", l.path))
	}
	return nil
}
