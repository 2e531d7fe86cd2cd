package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	maxRequests    = 100_000_000
	maxClients     = 1024
	maxDuration    = 10 * time.Minute
	requestTimeout = 30 * time.Second
)

// A load is random transfers, sent until either its count or its time is used up.
type load struct {
	addr     loopback
	requests int64
	duration time.Duration
	clients  int
}

type loadResult struct {
	Moved     int64   `json:"moved"`
	Refused   int64   `json:"refused"` // for lack of funds
	PerSecond float64 `json:"per_second"`
}

func parseLoad(args []string, stderr io.Writer) (l load, err error) {
	f := flag.NewFlagSet("ledger load", flag.ContinueOnError)
	f.TextVar(&l.addr, "addr", defaultAddr, "the ledger's loopback `address`")
	f.Int64Var(&l.requests, "requests", 100_000, "the most transfers to send")
	f.DurationVar(&l.duration, "duration", 10*time.Second, "the longest to send for")
	f.IntVar(&l.clients, "clients", 8, "how many transfers are under way at once")
	err = parse(f, args, stderr, func() error {
		switch {
		case l.requests < 1 || l.requests > maxRequests:
			return fmt.Errorf("-requests must be from 1 to %d", maxRequests)
		case l.duration <= 0 || l.duration > maxDuration:
			return fmt.Errorf("-duration must be positive, and at most %v", maxDuration)
		case l.clients < 1 || l.clients > maxClients:
			return fmt.Errorf("-clients must be from 1 to %d", maxClients)
		}
		return nil
	})
	return l, err
}

// run prints the result as JSON. It stops at the first failure. Otherwise it lets the
// requests under way finish, so its counts are exactly the ledger's.
func (l load) run(ctx context.Context, stdout io.Writer) error {
	client := &http.Client{
		// A proxy or a redirect could lead off this machine, so it takes neither.
		Transport:     &http.Transport{MaxIdleConnsPerHost: l.clients},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       requestTimeout,
	}
	defer client.CloseIdleConnections()
	url := "http://" + l.addr.String()
	accounts, err := countAccounts(client, url)
	if err != nil {
		return err
	}

	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, l.duration)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var claimed, answered, moved atomic.Int64
	for range l.clients {
		group.Go(func() error {
			for ctx.Err() == nil && claimed.Add(1) <= l.requests {
				ok, err := sendTransfer(client, url, accounts)
				if err != nil {
					return err
				}
				answered.Add(1)
				if ok {
					moved.Add(1)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("after %d transfers: %w", answered.Load(), err)
	}
	rate := float64(answered.Load()) / time.Since(start).Seconds()
	return json.NewEncoder(stdout).Encode(loadResult{moved.Load(), answered.Load() - moved.Load(), rate})
}

// countAccounts also makes sure that what listens there is a ledger.
func countAccounts(client *http.Client, url string) (int, error) {
	response, err := client.Get(url + "/status")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var s status
	if json.NewDecoder(io.LimitReader(response.Body, maxBody)).Decode(&s) != nil || s.Accounts < 2 {
		return 0, fmt.Errorf("%s is not a ledger: its answer to GET /status (%s) counts no accounts", url, response.Status)
	}
	return s.Accounts, nil
}

func sendTransfer(client *http.Client, url string, accounts int) (moved bool, err error) {
	from := rand.IntN(accounts)
	to := (from + 1 + rand.IntN(accounts-1)) % accounts
	body := fmt.Sprintf(`{"from":%d,"to":%d,"amount":%d}`, from, to, 1+rand.IntN(openingBalance/10))
	response, err := client.Post(url+"/transfer", "application/json", strings.NewReader(body))
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err == nil && response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict {
		err = fmt.Errorf("%s: %q", response.Status, answer)
	}
	return response.StatusCode == http.StatusOK, err
}
