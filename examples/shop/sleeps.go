package main

import (
	"context"
	"time"
)

var sleepCauses = []cause{
	{name: "retries", path: "/pay", about: "a call fails three times, with a longer sleep after each"},
	{name: "rate-limit", path: "/address", about: "requests arrive faster than a rate limiter lets them through"},
}

func (s *shop) chargeCard(ctx context.Context) error {
	const retries = 3
	overloaded := s.strikes("retries")
	for attempt := 0; ; attempt++ {
		path := "/charge"
		if overloaded && attempt < retries {
			path += "?overloaded"
		}
		err := s.call(ctx, path, quick)
		if err == nil || attempt == retries {
			return err
		}
		time.Sleep(30 * time.Millisecond << attempt)
	}
}

func (s *shop) geocodeAddress(ctx context.Context) error {
	if s.planted("rate-limit") {
		err := s.geocoding.Wait(ctx)
		if err != nil {
			return err
		}
	}
	return s.call(ctx, "/geocode", quick)
}
