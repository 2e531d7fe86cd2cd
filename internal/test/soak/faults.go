//go:build unix

package main

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/safepoint"
)

// A backend takes spans, and while it is dead breaks each connection instead.
type backend struct {
	*httptest.Server
	dead   atomic.Bool
	served atomic.Int64
}

func startBackend() *backend {
	b := new(backend)
	b.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if b.dead.Load() {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		b.served.Add(1)
	}))
	return b
}

func (s *service) startFaults() {
	s.every(time.Second, func() {
		s.backend.dead.Store(true)
		s.backend.CloseClientConnections()
		time.Sleep(rand.N(time.Second))
		s.backend.dead.Store(false)
	})
	s.every(time.Second, func() { // a limit on the size of files fails writes as a full disk does
		var usual syscall.Rlimit
		check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
		check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: usual.Max}))
		time.Sleep(600 * time.Millisecond)
		check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	})
	s.every(time.Second, func() {
		length, blocks := rand.N(100*time.Millisecond), rand.IntN(2) == 0
		if rand.IntN(10) == 0 {
			length, blocks = 1500*time.Millisecond, true // past the timeout
		}
		check(s.rt.Run(context.Background(), "stuck", func(*safepoint.Worker) error {
			for start := time.Now(); time.Since(start) < length; {
				if blocks {
					time.Sleep(length)
				}
			}
			return nil
		}))
		s.count("stuck worker")
	})
	presets := []string{"default", "profile", "default, soak.*:stack:throttle=100/s", "safepoint.*", "*:threshold=0"}
	s.every(500*time.Millisecond, func() { _ = s.recorder.SetSettings(settings(presets[rand.IntN(len(presets))])) }) // refused only after Close
	for range 2 {
		s.every(time.Second, func() {
			var file bytes.Buffer
			_, err := s.recorder.WriteTo(&file)
			check(err)
			for _, err := range recording.Read(&file) {
				check(err)
			}
			check(s.metrics.Collect(context.Background(), new(metricdata.ResourceMetrics)))
			_, _ = s.rt.Dump(), s.rt.Tasks()
			s.count("dump")
		})
	}
}
