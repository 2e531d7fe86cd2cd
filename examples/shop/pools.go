package main

import (
	"context"
	"time"
)

const (
	imageSlots    = 2
	shippingConns = 2
	mailWorkers   = 3
)

var poolCauses = []cause{
	{name: "db-pool", path: "/product", job: (*shop).runReports, about: "slow reports take every connection of the database/sql pool"},
	{name: "db-convoy", path: "/stock", rate: 300, job: (*shop).runExports, about: "exports take all connections but one, which requests pass to each other"},
	{name: "semaphore", path: "/image", job: (*shop).runImports, about: "imports take every slot of a channel semaphore"},
	{name: "http-conns", path: "/shipping", job: (*shop).runTracking, about: "slow calls take all of http.Transport's MaxConnsPerHost"},
	{name: "worker-pool", path: "/confirm", job: (*shop).queueCampaign, about: "a request's job queues behind slow jobs in a worker pool"},
}

func (s *shop) runReports(ctx context.Context) error {
	return inParallel(databaseConns, func() error { return s.reportSales(ctx) })
}

func (s *shop) reportSales(ctx context.Context) error {
	return s.query(ctx, "SELECT sum(cents) FROM orders", slow)
}

// countStock needs more than one connection's time at its rate, and less than two.
func (s *shop) countStock(ctx context.Context) error {
	return s.query(ctx, "SELECT count(*) FROM stock", 4*time.Millisecond)
}

func (s *shop) runExports(ctx context.Context) error {
	return inParallel(databaseConns-1, func() error { return s.exportOrders(ctx) })
}

func (s *shop) exportOrders(ctx context.Context) error {
	return s.query(ctx, "COPY orders TO STDOUT", 3*slow)
}

func (s *shop) resizeImage(ctx context.Context) error {
	s.imageSlots <- struct{}{}
	defer func() { <-s.imageSlots }()
	return s.call(ctx, "/thumbnail", quick)
}

func (s *shop) runImports(ctx context.Context) error {
	return inParallel(imageSlots, func() error { return s.importPhotos(ctx) })
}

func (s *shop) importPhotos(ctx context.Context) error {
	s.imageSlots <- struct{}{}
	defer func() { <-s.imageSlots }()
	return s.call(ctx, "/photos", slow)
}

func (s *shop) quoteShipping(ctx context.Context) error {
	return get(ctx, s.shippingClient, s.peerURL+"/postage", quick)
}

func (s *shop) runTracking(ctx context.Context) error {
	return inParallel(shippingConns, func() error { return s.trackParcels(ctx) })
}

func (s *shop) trackParcels(ctx context.Context) error {
	return get(ctx, s.shippingClient, s.peerURL+"/parcels", slow)
}

type mailJob struct {
	send func() error
	done chan error // has room for the result
}

func (s *shop) workOnMail() {
	for job := range s.mail {
		job.done <- job.send()
	}
}

func (s *shop) submitMail(send func() error) error {
	done := make(chan error, 1)
	s.mail <- mailJob{send, done}
	return <-done
}

func (s *shop) confirmOrder(ctx context.Context) error {
	return s.submitMail(func() error { return s.call(ctx, "/mail", quick) })
}

func (s *shop) queueCampaign(ctx context.Context) error {
	return inParallel(mailWorkers, func() error {
		return s.submitMail(func() error { return s.sendNewsletter(ctx) })
	})
}

func (s *shop) sendNewsletter(ctx context.Context) error {
	return s.call(ctx, "/newsletter", slow)
}
