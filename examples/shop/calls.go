package main

import (
	"context"
	"errors"
	"time"
)

var callCauses = []cause{
	{name: "slow-peer", path: "/quote", about: "the tax service is slow"},
	{name: "slow-query", path: "/quote", about: "one query is slow"},
	{name: "deadline", path: "/checkout", about: "a context's deadline expires on a peer that hangs"},
	{name: "n-plus-one", path: "/cart", about: "a large cart takes one query for each of its 120 items"},
}

func (s *shop) showQuote(ctx context.Context) error {
	taxDelay, couponDelay := s.delay("slow-peer"), s.delay("slow-query")
	return errors.Join(s.fetchPrice(ctx), s.fetchTax(ctx, taxDelay), s.findCoupons(ctx, couponDelay))
}

func (s *shop) fetchPrice(ctx context.Context) error {
	return get(ctx, s.client, s.pricesURL+"/price", quick)
}

func (s *shop) fetchTax(ctx context.Context, delay time.Duration) error {
	return s.call(ctx, "/vat", delay)
}

func (s *shop) findCoupons(ctx context.Context, delay time.Duration) error {
	return s.query(ctx, "SELECT * FROM coupons", delay)
}

func (s *shop) checkFraud(ctx context.Context) error {
	delay := quick
	if s.strikes("deadline") {
		delay = time.Hour
	}
	ctx, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	return s.call(ctx, "/fraud", delay)
}

func (s *shop) loadItems(ctx context.Context) error {
	items := 2
	if s.strikes("n-plus-one") {
		items = 120
	}
	for range items {
		err := s.query(ctx, "SELECT * FROM items", quick)
		if err != nil {
			return err
		}
	}
	return nil
}
