package checks

import (
	"context"

	"github.com/fermata-go/fermata/cmd/fermata/internal/vet/testdata/helper"
	"github.com/fermata-go/fermata/safepoint"
)

var (
	ctx = context.Background()
	s   = safepoint.New()
)

func noWorker(items []int) {
	for range items {
	}
}

func loops(w *safepoint.Worker, items [][]int, visit func(*safepoint.Worker), n int) {
	for range items { // want `this loop can go round without a safe point.*call w.Poll\(\)`
		helper.Plain()
	}
	for _, row := range items { // want `this loop can go round`
		if row == nil {
			continue
		}
		w.Poll()
	}
	for _, row := range items {
		for range row { // want `this loop can go round`
			for range 3 {
			}
		}
	}
	for range 1000 { // want `this loop can go round`
		for range 1000 {
		}
	}
	for range items { // want `this loop can go round`
		w.Critical(func() { w.Poll() })
	}

	for range items {
		helper.Step(w)
	}
	for range items {
		visit(w)
	}
	poll := func() { w.Poll() }
	for range items {
		poll()
	}
	for i := range items {
		if i%1024 == 0 {
			w.Poll()
		}
	}
	for _, row := range items {
		for range row {
			w.Poll()
		}
	}
	for range items {
		break
	}
	for ; n > 0; n >>= 1 {
	}
	var small [16]int
	for i := 0; i < min(n, len(small)); i++ {
	}
	w.Critical(func() {
		for range items {
		}
	})
	w.Blocking("sum", func() {
		for range items {
		}
	})
	for range items { //fermata:ignore there are never more than ten
	}
	// Fermata:ignore nor here
	for range items {
	}
	for range items { //fermata:ignore // want `has no effect without a reason` `this loop can go round`
	}
}

func entered(items []int) error {
	w := s.Register("w")
	defer w.Close()
	for range items {
	}
	for range items {
		if err := w.Enter(ctx); err != nil {
			return err
		}
		for range items { // want `this loop can go round`
		}
		w.Leave()
	}
	for range items {
	}
	return nil
}

func others(items []int) {
	_ = s.HandshakeAll(ctx, "flush", func(w *safepoint.Worker) {
		for range items {
		}
	})
	for _, w := range s.Workers() {
		describe(w, items)
	}
}

func describe(w *safepoint.Worker, items []int) {
	for range items {
		println(w.Name())
	}
}

type parser struct {
	w     *safepoint.Worker
	input []byte
	bits  int
}

func (p *parser) parse() {
	p.w.Poll()
	p.skip()
}

func (p *parser) skip() {
	for len(p.input) > 0 { // want `call p.w.Poll\(\)`
		p.token()
		for range p.input {
		}
	}
	for p.bits < 8 {
		p.bits++
	}
}

func (p *parser) token() {
	for len(p.input) > 0 && p.input[0] != ' ' {
		switch c := p.input[0]; {
		case c >= '0' && c <= '9':
			p.bits = 10*p.bits + int(c-'0')
		case c >= 'a' && c <= 'f':
			p.bits = 16*p.bits + int(c-'a') + 10
		case c >= 'A' && c <= 'F':
			p.bits = 16*p.bits + int(c-'A') + 10
		}
		p.input = p.input[1:]
	}
}

func (p *parser) neverCalledByAWorker() {
	for range p.input {
	}
}
