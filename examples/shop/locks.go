package main

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

var lockCauses = []cause{
	{name: "mutex", path: "/product", job: (*shop).refreshPrices, about: "a refresher holds the price cache's mutex across a slow HTTP call"},
	{name: "convoy", path: "/reserve", rate: 200, about: "every request holds one mutex across a short query, and they pile up"},
	{name: "rwmutex", path: "/catalog", job: (*shop).maintainCatalog, about: "readers queue behind a writer, which waits for a slow reader"},
	{name: "once", path: "/home", job: (*shop).changeTheme, about: "requests wait in a sync.Once for its slow first caller"},
	{name: "singleflight", path: "/categories", about: "requests share one slow call through singleflight"},
	{name: "log-pipe", path: "/product", about: "verbose logging fills the log's pipe, and requests queue for the logger"},
}

type cache struct {
	mu    sync.Mutex
	cents map[string]int
}

func (s *shop) lookUpPrice(product string) int {
	s.prices.mu.Lock()
	defer s.prices.mu.Unlock()
	return s.prices.cents[product]
}

func (s *shop) refreshPrices(ctx context.Context) error {
	s.prices.mu.Lock()
	defer s.prices.mu.Unlock()
	err := get(ctx, s.client, s.pricesURL+"/prices", slow)
	if err != nil {
		return err
	}
	s.prices.cents = map[string]int{"teapot": 1999}
	return nil
}

func (s *shop) reserveStock(ctx context.Context) error {
	delay := quick
	if s.planted("convoy") {
		delay = 6 * time.Millisecond // and a request arrives every 5 ms
	}
	s.stockMu.Lock()
	defer s.stockMu.Unlock()
	return s.query(ctx, "UPDATE stock SET reserved = reserved + 1", delay)
}

func (s *shop) browseCatalog(ctx context.Context) error {
	s.catalogMu.RLock()
	defer s.catalogMu.RUnlock()
	return s.query(ctx, "SELECT * FROM catalog", quick)
}

func (s *shop) maintainCatalog(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return s.exportCatalog(ctx) })
	time.Sleep(10 * time.Millisecond)
	group.Go(func() error { return s.updateCatalog(ctx) })
	return group.Wait()
}

func (s *shop) exportCatalog(ctx context.Context) error {
	s.catalogMu.RLock()
	defer s.catalogMu.RUnlock()
	return s.call(ctx, "/marketplace", slow)
}

func (s *shop) updateCatalog(ctx context.Context) error {
	s.catalogMu.Lock()
	defer s.catalogMu.Unlock()
	return s.query(ctx, "UPDATE catalog SET version = version + 1", quick)
}

// A theme is loaded by the first request that needs it.
type theme struct {
	once sync.Once
	err  error
}

func (s *shop) showHome(ctx context.Context) error {
	t := s.theme.Load()
	t.once.Do(func() { t.err = s.loadTheme(context.WithoutCancel(ctx)) })
	if t.err != nil {
		return t.err
	}
	return s.query(ctx, "SELECT * FROM offers", quick)
}

func (s *shop) loadTheme(ctx context.Context) error {
	return s.call(ctx, "/theme", s.delay("once"))
}

func (s *shop) changeTheme(context.Context) error {
	s.theme.Store(new(theme))
	time.Sleep(slow)
	return nil
}

func (s *shop) listCategories(ctx context.Context) error {
	_, err, _ := s.categories.Do("all", func() (any, error) { return nil, s.fetchCategories(context.WithoutCancel(ctx)) })
	return err
}

func (s *shop) fetchCategories(ctx context.Context) error {
	return s.call(ctx, "/taxonomy", s.delay("singleflight"))
}

func (s *shop) logRequest(r *http.Request) {
	details := ""
	if s.planted("log-pipe") {
		details = strings.Repeat("verbose ", 900) // at defaultRate, more than collectLog reads
	}
	s.log.Info("served", "path", r.URL.Path, "details", details)
}
