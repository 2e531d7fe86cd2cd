package main

import (
	"context"
	"os"
	"runtime"
	"time"

	"github.com/fermata-go/fermata/safepoint"
)

var pauseCauses = []cause{
	{name: "stack-dump", path: "/delivery", rate: 200, prepare: (*shop).openSessions, job: (*shop).dumpGoroutines, about: "runtime.Stack stops Go's world to list very many goroutines"},
	{name: "frozen", path: "/delivery", rate: 200, about: "the load generator stops the process with SIGSTOP, and continues it"},
	{name: "checkpoint", path: "/balance", job: (*shop).checkpointAccounts, about: "a Fermata stop has a long function"},
}

// estimateDelivery takes long enough that a pause of the whole process always finds requests in progress.
// A request that arrives during the pause waits in its socket, where no span shows it.
func (s *shop) estimateDelivery(ctx context.Context) error {
	return s.call(ctx, "/couriers", 10*time.Millisecond)
}

func (s *shop) openSessions() {
	for range 16_000 {
		go keepSession(45)
	}
}

// keepSession waits for ever under layers of middleware, each of which a dump must print.
func keepSession(layers int) {
	if layers == 0 {
		select {}
	}
	keepSession(layers - 1)
}

func (s *shop) dumpGoroutines(context.Context) error {
	stacks := make([]byte, 1<<20)
	n := runtime.Stack(stacks, true)
	return os.WriteFile(s.receiptsPath+".stacks", stacks[:n], 0o600)
}

func (s *shop) showBalance(ctx context.Context) error {
	var cents int
	err := s.accounts.Run(ctx, "balance", func(*safepoint.Worker) error {
		cents = s.balance
		return nil
	})
	if err != nil {
		return err
	}
	return s.loadProduct(ctx, cents)
}

func (s *shop) checkpointAccounts(ctx context.Context) error {
	return s.accounts.StopTheWorld(ctx, "checkpoint", s.uploadSnapshot)
}

func (s *shop) uploadSnapshot(ctx context.Context) error {
	s.balance++ // interest
	return s.call(ctx, "/snapshot", slow)
}
