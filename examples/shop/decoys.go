package main

import (
	"context"
	"sync"
	"time"
)

// startDecoys starts work that is slow, contended or idle, and delays no request.
func (s *shop) startDecoys() {
	var statsMu sync.Mutex
	for range 3 {
		go tallyStats(&statsMu)
	}
	refunds := make(chan struct{})
	for range 8 {
		go awaitRefunds(refunds)
	}
	go s.syncWarehouse()
}

// trackVisit is started by a request, which does not wait for it. Nobody needs its result.
func (s *shop) trackVisit(ctx context.Context) {
	_ = s.call(ctx, "/beacon", 2*slow)
}

func tallyStats(mu *sync.Mutex) {
	for {
		mu.Lock()
		time.Sleep(slow)
		mu.Unlock()
	}
}

func awaitRefunds(refunds <-chan struct{}) {
	<-refunds
}

// syncWarehouse is always slow. Fermata has learned that by the end of the healthy load.
func (s *shop) syncWarehouse() {
	for {
		err := s.call(context.Background(), "/warehouse", slow/2)
		if err != nil {
			time.Sleep(time.Second)
		}
	}
}
