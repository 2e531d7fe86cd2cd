package main

import (
	"context"
	"os"
	"runtime"

	"github.com/fermata-go/fermata/safepoint"
)

var pauseCauses = []cause{
	{name: "stack-dump", path: "/product", prepare: (*shop).openSessions, job: (*shop).dumpGoroutines, about: "runtime.Stack stops Go's world to list very many goroutines"},
	{name: "frozen", path: "/product", about: "the load generator stops the process with SIGSTOP, and continues it"},
	{name: "checkpoint", path: "/balance", job: (*shop).checkpointAccounts, about: "a Fermata stop has a long function"},
}

func (s *shop) openSessions() {
	for range 8000 {
		go keepSession(20)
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
