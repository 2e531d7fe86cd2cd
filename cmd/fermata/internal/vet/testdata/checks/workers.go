package checks

import (
	"context"
	"errors"
	"sync"

	"github.com/fermata-go/fermata/cmd/fermata/internal/vet/testdata/helper"
	"github.com/fermata-go/fermata/safepoint"
)

func escapes(out chan *safepoint.Worker, p *parser) (kept *safepoint.Worker, all []*safepoint.Worker) {
	var wg sync.WaitGroup
	_ = s.Run(ctx, "r", func(w *safepoint.Worker) error {
		go helper.Step(w)          // want `w is used from another goroutine`
		go func() { w.Poll() }()   // want `w is used from another goroutine`
		wg.Go(func() { w.Poll() }) // want `w is used from another goroutine`
		kept = w                   // want `w is kept past its Run`
		all = append(all, w)       // want `w is kept past its Run`
		out <- w                   // want `w is kept past its Run`

		go func() { println(w.Name(), w.State()) }()
		go func(context.Context) {}(w.Context())
		local := w
		local.Poll()
		p.w = w
		defer func() { p.w = nil }()
		return nil
	})
	handed := s.Register("handed")
	go func() {
		if handed.Enter(ctx) == nil {
			defer handed.Leave()
		}
	}()
	return kept, all
}

func forgets(w *safepoint.Worker, bad bool) error {
	if err := w.Enter(ctx); err != nil { // want `Enter has no Leave on the path that returns at line \d+.*defer w.Leave\(\)`
		return err
	}
	if bad {
		return errors.New("bad")
	}
	w.Leave()
	return nil
}

func forgetsInALoop(items []bool) {
	w := s.Register("w")
	defer w.Close()
	for _, skip := range items {
		if w.Enter(ctx) != nil { // want `Enter has no Leave on a path back to it`
			return
		}
		if skip {
			continue
		}
		w.Leave()
	}
}

func remembers(w *safepoint.Worker, bad bool) error {
	err := w.Enter(ctx)
	if err != nil {
		return err
	}
	defer func() { w.Leave() }()
	if bad {
		return errors.New("bad")
	}
	return nil
}

func (p *parser) begin() error { return p.w.Enter(ctx) }
