package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/fermata-go/fermata/safepoint"
)

// A shop is the service's state. It lasts as long as the process, and so do its goroutines.
type shop struct {
	db             *sql.DB
	client         *http.Client
	shippingClient *http.Client // has few connections
	peerURL        string
	pricesURL      string
	log            *slog.Logger
	receiptsPath   string

	prices     cache
	stockMu    sync.Mutex
	catalogMu  sync.RWMutex
	theme      atomic.Pointer[theme]
	categories singleflight.Group
	imageSlots chan struct{}
	mail       chan mailJob
	views      chan struct{}
	ratings    chan chan error
	geocoding  *rate.Limiter
	accounts   *safepoint.Synchronizer
	balance    int // guarded by accounts
	history    *purchase

	visits      atomic.Int64
	strikeTimes atomic.Pointer[strikeTimes]
}

func openShop(p *peers, pricesURL, dir string) (*shop, error) {
	s := &shop{
		db:             openDatabase(p.databaseAddr),
		client:         newClient(0),
		shippingClient: newClient(shippingConns),
		peerURL:        p.url,
		pricesURL:      cmp.Or(pricesURL, p.url),
		log:            slog.New(slog.NewJSONHandler(p.stdin, nil)),
		receiptsPath:   filepath.Join(dir, "receipts"),
		imageSlots:     make(chan struct{}, imageSlots),
		mail:           make(chan mailJob, 256),
		views:          make(chan struct{}, 2),
		ratings:        make(chan chan error, 256),
		geocoding:      rate.NewLimiter(defaultRate*0.8, 1),
		accounts:       safepoint.New(),
	}
	s.theme.Store(new(theme))
	s.strikeTimes.Store(new(strikeTimes))
	for range mailWorkers {
		go s.workOnMail()
	}
	go s.consumeViews()
	go s.batchRatings()
	s.startDecoys()
	return s, os.WriteFile(s.receiptsPath, nil, 0o600)
}

func (s *shop) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for path, handle := range map[string]func(*shop, context.Context) error{
		"/product": (*shop).showProduct, "/quote": (*shop).showQuote,
		"/price": (*shop).showProduct, "/prices": (*shop).listPrices, // for a shop that uses this one as its price service

		"/reserve": (*shop).reserveStock, "/catalog": (*shop).browseCatalog, "/home": (*shop).showHome,
		"/categories": (*shop).listCategories, "/stock": (*shop).countStock, "/image": (*shop).resizeImage,
		"/shipping": (*shop).quoteShipping, "/confirm": (*shop).confirmOrder, "/view": (*shop).recordView,
		"/rate": (*shop).saveRating, "/dashboard": (*shop).showDashboard, "/receipt": (*shop).saveReceipt,
		"/invoice": (*shop).showInvoice, "/checkout": (*shop).checkFraud, "/cart": (*shop).loadItems,
		"/pay": (*shop).chargeCard, "/address": (*shop).geocodeAddress, "/search": (*shop).searchProducts,
		"/feed": (*shop).renderFeed, "/balance": (*shop).showBalance, "/delivery": (*shop).estimateDelivery,
	} {
		mux.Handle("GET "+path, otelhttp.NewHandler(s.handler(handle), "", otelhttp.WithSpanNameFormatter(spanName)))
	}
	return mux
}

func (s *shop) handler(handle func(*shop, context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.visits.Add(1)%5 == 0 {
			go s.trackVisit(context.WithoutCancel(r.Context()))
		}
		err := handle(s, r.Context())
		s.logRequest(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (s *shop) showProduct(ctx context.Context) error {
	return s.loadProduct(ctx, s.lookUpPrice("teapot"))
}

func (s *shop) loadProduct(ctx context.Context, cents int) error {
	return s.query(ctx, fmt.Sprint("SELECT * FROM products WHERE cents = ", cents), quick)
}

func (s *shop) listPrices(ctx context.Context) error {
	return s.call(ctx, "/prices", slow)
}

func spanName(_ string, r *http.Request) string { return r.Method + " " + r.URL.Path }

// newClient returns a client with at most maxConns connections to a host, or any number for 0.
func newClient(maxConns int) *http.Client {
	transport := &http.Transport{MaxConnsPerHost: maxConns, MaxIdleConnsPerHost: 64}
	return &http.Client{Transport: otelhttp.NewTransport(transport, otelhttp.WithSpanNameFormatter(spanName))}
}

// call calls the HTTP peer, which answers after delay.
func (s *shop) call(ctx context.Context, path string, delay time.Duration) error {
	return get(ctx, s.client, s.peerURL+path, delay)
}

func get(ctx context.Context, client *http.Client, url string, delay time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set(delayHeader, delay.String())
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return err
}

// inParallel runs job in n goroutines, and waits for them.
func inParallel(n int, job func() error) error {
	var group errgroup.Group
	for range n {
		group.Go(job)
	}
	return group.Wait()
}

// warn reports the error, if any, of work that no request waits for.
func warn(err error) {
	if err != nil {
		slog.Warn("background work failed", "error", err)
	}
}
