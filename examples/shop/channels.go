package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

var channelCauses = []cause{
	{name: "full-channel", path: "/view", about: "requests send to a full channel, whose consumer is in a slow call"},
	{name: "batcher", path: "/rate", about: "a batch never fills, so requests wait for the batcher's timer"},
	{name: "fan-out", path: "/dashboard", about: "one of three branches is slow, while the parent does other, shorter work"},
}

func (s *shop) recordView(ctx context.Context) error {
	s.views <- struct{}{}
	return s.query(ctx, "SELECT * FROM pages", quick)
}

func (s *shop) consumeViews() {
	for range s.views {
		warn(s.uploadView(context.Background()))
	}
}

func (s *shop) uploadView(ctx context.Context) error {
	return s.call(ctx, "/pageviews", s.delay("full-channel"))
}

func (s *shop) saveRating(context.Context) error {
	saved := make(chan error, 1)
	s.ratings <- saved
	return <-saved
}

// batchRatings writes a batch when it is full, or when its first rating has waited long enough.
func (s *shop) batchRatings() {
	for first := range s.ratings {
		size := 1
		if s.planted("batcher") {
			size = 100
		}
		batch := []chan error{first}
		timer := time.NewTimer(slow)
		for len(batch) < size {
			select {
			case next := <-s.ratings:
				batch = append(batch, next)
			case <-timer.C:
				size = len(batch)
			}
		}
		timer.Stop()
		err := s.query(context.Background(), "INSERT INTO ratings VALUES (5)", quick)
		for _, saved := range batch {
			saved <- err
		}
	}
}

func (s *shop) showDashboard(ctx context.Context) error {
	delay := s.delay("fan-out")
	var group errgroup.Group
	group.Go(func() error { return s.fetchWishlist(ctx) })
	group.Go(func() error { return s.fetchSuggestions(ctx, delay) })
	group.Go(func() error { return s.fetchReviews(ctx) })
	err := s.fetchBanner(ctx, delay*3/5)
	return errors.Join(err, group.Wait())
}

func (s *shop) fetchWishlist(ctx context.Context) error {
	return s.query(ctx, "SELECT * FROM wishes", quick)
}

func (s *shop) fetchSuggestions(ctx context.Context, delay time.Duration) error {
	return s.call(ctx, "/suggestions", delay)
}

func (s *shop) fetchReviews(ctx context.Context) error {
	return s.call(ctx, "/reviews", quick)
}

func (s *shop) fetchBanner(ctx context.Context, delay time.Duration) error {
	return s.call(ctx, "/banner", delay)
}
