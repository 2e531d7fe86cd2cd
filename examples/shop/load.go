package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	healthyTime = time.Second
	plantedTime = 1500 * time.Millisecond
	defaultRate = 75  // requests a second to each route
	maxInFlight = 128 // requests to each route
)

// A loadPlan is what the shop asks of the load generator.
type loadPlan struct {
	URL       string         // if empty, the generator only freezes, until its input ends
	Rates     map[string]int // requests a second, by path
	FreezePID int            // if not 0, the shop's process id
}

func planLoad(causes []cause, url string) loadPlan {
	plan := loadPlan{URL: url, Rates: map[string]int{"/product": defaultRate}}
	for _, c := range causes {
		plan.Rates[c.path] = max(plan.Rates[c.path], c.rate, defaultRate)
		if c.name == "frozen" {
			plan.FreezePID = os.Getpid()
		}
	}
	return plan
}

// startLoad starts the load generator. It prints one line when the healthy load is over,
// and a line of latencies for each route when it ends.
func startLoad(plan loadPlan) (*child, error) {
	load, err := startChild("load")
	if err != nil {
		return nil, err
	}
	err = json.NewEncoder(load.stdin).Encode(plan)
	if err != nil {
		load.stop()
		return nil, err
	}
	return load, nil
}

func runLoad() error {
	var plan loadPlan
	err := json.NewDecoder(os.Stdin).Decode(&plan)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	if plan.URL == "" {
		return freeze(ctx, plan.FreezePID)
	}

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxInFlight}, Timeout: 10 * time.Second}
	healthy := loadRoutes(ctx, client, plan, healthyTime)
	fmt.Println("the healthy load is over")
	frozen := make(chan error, 1)
	freezing, stopFreezing := context.WithTimeout(ctx, plantedTime)
	defer stopFreezing()
	go func() { frozen <- freeze(freezing, plan.FreezePID) }()
	planted := loadRoutes(ctx, client, plan, plantedTime)
	err = <-frozen
	for _, path := range slices.Sorted(maps.Keys(plan.Rates)) {
		fmt.Printf("GET %-12s healthy: %v. Planted: %v.\n", path, healthy[path], planted[path])
	}
	return err
}

// loadRoutes sends requests for a length of time, and waits for their answers.
func loadRoutes(ctx context.Context, client *http.Client, plan loadPlan, length time.Duration) map[string]*latencies {
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	byPath := map[string]*latencies{}
	var routes sync.WaitGroup
	for path, rate := range plan.Rates {
		l := new(latencies)
		byPath[path] = l
		routes.Go(func() { l.measure(ctx, client, plan.URL+path, rate) })
	}
	routes.Wait()
	return byPath
}

type latencies struct {
	mu      sync.Mutex
	lengths []time.Duration
	failed  int
}

// measure sends requests at a steady rate, whether or not earlier ones have been answered, until ctx ends.
func (l *latencies) measure(ctx context.Context, client *http.Client, url string, rate int) {
	var requests errgroup.Group
	requests.SetLimit(maxInFlight)
	// Unlike a ticker, the schedule makes up for the turns that a busy machine loses.
	for next := time.Now(); ctx.Err() == nil; next = next.Add(time.Second / time.Duration(rate)) {
		time.Sleep(time.Until(next))
		requests.Go(func() error {
			start := time.Now()
			err := get(context.WithoutCancel(ctx), client, url, 0)
			l.add(time.Since(start), err)
			return nil
		})
	}
	_ = requests.Wait() // failures are counted
}

func (l *latencies) add(length time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lengths = append(l.lengths, length.Round(100*time.Microsecond))
	if err != nil {
		l.failed++
	}
}

func (l *latencies) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := len(l.lengths)
	if n == 0 {
		return "no requests"
	}
	slices.Sort(l.lengths)
	under, _ := slices.BinarySearch(l.lengths, 100*time.Millisecond)
	return fmt.Sprintf("median %v, longest %v, %d of %d over 100ms, %d failed", l.lengths[n/2], l.lengths[n-1], n-under, n, l.failed)
}

// freeze stops and continues the process that started this one, again and again until ctx ends.
// It does nothing if pid is not that process's, as when pid is 0 or the shop has died.
func freeze(ctx context.Context, pid int) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(strikeGap):
		}
		if pid == 0 || pid != os.Getppid() {
			return nil
		}
		err := syscall.Kill(pid, syscall.SIGSTOP)
		if err != nil {
			return err
		}
		time.Sleep(slow)
		err = syscall.Kill(pid, syscall.SIGCONT)
		if err != nil {
			return err
		}
	}
}
