package safepoint_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fermata-go/fermata/safepoint"
)

func ExampleSynchronizer_StopTheWorld() {
	ctx := context.Background()
	s := safepoint.New()
	shards := [4][2]int{{100, 0}, {100, 0}, {100, 0}, {100, 0}}

	var wg sync.WaitGroup
	for i := range shards {
		wg.Go(func() {
			_ = s.Run(ctx, "transfer", func(w *safepoint.Worker) error {
				for range 100 {
					shards[i][0]--
					shards[i][1]++
					w.Poll() // the shard adds up here
				}
				return nil
			})
		})
	}

	total := 0
	err := s.StopTheWorld(ctx, "audit", func(context.Context) error {
		for _, shard := range shards {
			total += shard[0] + shard[1]
		}
		return nil
	})
	wg.Wait()
	fmt.Println(total, err)
	// Output: 400 <nil>
}

func ExampleSynchronizer_HandshakeAll() {
	ctx := context.Background()
	s := safepoint.New()
	w := s.Register("ingest")
	defer w.Close()
	buffered := map[*safepoint.Worker]*[]string{w: {}}

	if w.Enter(ctx) == nil {
		*buffered[w] = append(*buffered[w], "a", "b")
		w.Leave()
	}

	_ = s.HandshakeAll(ctx, "flush", func(w *safepoint.Worker) {
		fmt.Println(w.Name(), *buffered[w])
		*buffered[w] = nil
	})
	// Output: ingest [a b]
}

func ExampleStallError() {
	ctx := context.Background()
	s := safepoint.New(safepoint.WithTimeout(50*time.Millisecond), safepoint.OnStall(func(*safepoint.StallError) {}))
	w := s.Register("never polls")
	defer w.Close()
	_ = w.Enter(ctx)

	err := s.Quiesce(ctx, "swap")
	if stall, ok := errors.AsType[*safepoint.StallError](err); ok {
		fmt.Println(stall.Operation, "waited for", stall.Stragglers[0].Name)
	}
	// Output: swap waited for never polls
}
