package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

const (
	openingBalance = 1000
	shardCount     = 64
)

var (
	errNoAccount = errors.New("no such account")
	errInvalid   = errors.New("a transfer needs two different accounts and a positive amount")
	errFunds     = errors.New("insufficient funds")
)

// A book is the accounts. Only workers, and a stop's function, may touch it.
//
// A transfer locks one shard at a time, so its money is briefly in neither account, and
// even a reader that took every lock could see a wrong sum. There is no safe point
// between the two halves, so a stop never does.
type book struct {
	accounts []account // account i belongs to shard i % shardCount
	shards   [shardCount]shard
}

type shard struct {
	sync.Mutex       // never owned at a safe point, so a plain Lock will do
	transfers  int64 // out of this shard's accounts, since the process started
}

type account struct {
	Balance int64   `json:"balance"`
	History []entry `json:"history"` // oldest first; it is not checkpointed
}

type entry struct {
	Other  int   `json:"other"`
	Amount int64 `json:"amount"`
}

type transfer struct {
	From   int   `json:"from"`
	To     int   `json:"to"`
	Amount int64 `json:"amount"`
}

func newBook(balances []int64) *book {
	b := &book{accounts: make([]account, len(balances))}
	for i, balance := range balances {
		b.accounts[i].Balance = balance
	}
	return b
}

func (b *book) has(id int) bool { return id >= 0 && id < len(b.accounts) }

func (b *book) lock(id int) *shard {
	s := &b.shards[id%shardCount]
	s.Lock()
	return s
}

func (b *book) move(t transfer) error {
	switch {
	case !b.has(t.From) || !b.has(t.To):
		return errNoAccount
	case t.From == t.To || t.Amount <= 0:
		return errInvalid
	}
	if err := b.debit(t); err != nil {
		return err
	}
	defer b.lock(t.To).Unlock()
	b.accounts[t.To].post(entry{t.From, t.Amount})
	return nil
}

func (b *book) debit(t transfer) error {
	s := b.lock(t.From)
	defer s.Unlock()
	if b.accounts[t.From].Balance < t.Amount {
		return errFunds
	}
	b.accounts[t.From].post(entry{t.To, -t.Amount})
	s.transfers++
	return nil
}

func (a *account) post(e entry) {
	a.Balance += e.Amount
	a.History = append(a.History, e)
}

func (b *book) statement(id int) (account, error) {
	if !b.has(id) {
		return account{}, errNoAccount
	}
	defer b.lock(id).Unlock()
	return account{b.accounts[id].Balance, slices.Clone(b.accounts[id].History)}, nil
}

// copyTo takes no locks, so it is only for a stop's function.
func (b *book) copyTo(balances []int64) (transfers int64) {
	for i := range b.accounts {
		balances[i] = b.accounts[i].Balance
	}
	for i := range b.shards {
		transfers += b.shards[i].transfers
	}
	return transfers
}

// audit checks that no money has been made or lost.
func audit(balances []int64) error {
	var sum int64
	want := int64(len(balances)) * openingBalance
	for id, balance := range balances {
		if balance < 0 || balance > want {
			return fmt.Errorf("account %d holds an impossible %d", id, balance)
		}
		sum += balance
	}
	if sum != want {
		return fmt.Errorf("the accounts sum to %d, not %d", sum, want)
	}
	return nil
}
