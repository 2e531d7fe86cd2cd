// Hotswap replaces a memory-mapped table under load, and unmaps each old one after
// its last reader. Readers take no lock, count no reference and never wait.
//
//	go -C examples/hotswap run . [-swaps N] [-readers N]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/safepoint"
)

type store struct {
	sync    *safepoint.Synchronizer
	current atomic.Pointer[table]
	reads   atomic.Int64
}

// read checks some entries. The table that it loads stays mapped until its Run ends.
func (s *store) read(ctx context.Context) error {
	return s.sync.Run(ctx, "read", func(w *safepoint.Worker) error {
		t := s.current.Load()
		for range 100 {
			index := rand.Uint64N(entries)
			if got, err := t.lookUp(index); err != nil || got != entry(t.version, index) {
				return errors.Join(err, fmt.Errorf("table %d holds %d at %d", t.version, got, index))
			}
			w.Poll()
		}
		// As if answering a client. Others read meanwhile, so there is always a reader.
		w.Blocking("reply", runtime.Gosched)
		s.reads.Add(1)
		_, err := t.lookUp(0)
		return err
	})
}

// swap publishes next, which may be nil, and unmaps the table before it.
func (s *store) swap(ctx context.Context, next *table) error {
	old := s.current.Swap(next)
	if err := s.sync.Quiesce(ctx, "swap"); err != nil {
		// Someone may still be reading it, so leave the unmapping to whoever is last.
		s.sync.AfterQuiesce("unmap", func() { _ = old.file.Close() })
		return err
	}
	return old.file.Close()
}

func run(ctx context.Context, swaps, readers int, out io.Writer) error {
	dir, err := os.MkdirTemp("", "hotswap")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	first, err := newTable(dir, 0)
	if err != nil {
		return err
	}
	s := &store{sync: safepoint.New()}
	s.current.Store(first)

	reading, stop := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	for range readers {
		wg.Go(func() {
			for reading.Err() == nil {
				if err := s.read(reading); err != nil {
					stop(err)
				}
			}
		})
	}
	longest, err := s.swapRepeatedly(reading, dir, swaps)
	stop(err)
	wg.Wait()
	if err := s.swap(ctx, nil); err != nil {
		return err
	}
	if err := context.Cause(reading); !errors.Is(err, context.Canceled) {
		return err
	}
	fmt.Fprintf(out, "%d tables unmapped under %d reads, none of which saw a wrong entry\n", swaps, s.reads.Load())
	fmt.Fprintf(out, "the longest wait for a table's last reader was %v\n", longest.Round(time.Microsecond))
	return nil
}

func (s *store) swapRepeatedly(ctx context.Context, dir string, swaps int) (longest time.Duration, err error) {
	for version := range uint64(swaps) {
		next, err := newTable(dir, version+1)
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := s.swap(ctx, next); err != nil {
			return 0, err
		}
		longest = max(longest, time.Since(start))
	}
	return longest, nil
}

func main() {
	swaps := flag.Uint("swaps", 200, "how often to replace the table")
	readers := flag.Uint("readers", 8, "how many goroutines read it")
	flag.Parse()
	if err := run(context.Background(), int(*swaps), int(*readers), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "hotswap:", err)
		os.Exit(1)
	}
}
