// Package testutil holds what the tests of several packages share.
package testutil

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
)

// EachProcs runs fn as a subtest at GOMAXPROCS 1, 2 and 8.
func EachProcs(t *testing.T, fn func(*testing.T)) {
	t.Helper()
	for _, n := range []int{1, 2, 8} {
		t.Run(fmt.Sprintf("procs=%d", n), func(t *testing.T) {
			SetProcs(t, n)
			fn(t)
		})
	}
}

// SetProcs sets GOMAXPROCS until the test ends.
func SetProcs(t *testing.T, n int) {
	old := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(old) })
}

// Until waits for done, for a minute at most.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(200 * time.Microsecond) {
		require.Less(t, time.Since(start), time.Minute, "waiting until %s", what)
	}
}

// Within returns a context that ends in d, or with the test.
func Within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

// Settings parses text.
func Settings(t testing.TB, text string) events.Settings {
	t.Helper()
	s, err := events.ParseSettings(text)
	require.NoError(t, err)
	return s
}

// A Log keeps the events of a subscription that lasts as long as its test.
type Log struct {
	*events.Subscription
	t      testing.TB
	mu     sync.Mutex
	events []events.Event
}

// Listen subscribes with the given settings.
func Listen(t testing.TB, settings string) *Log {
	t.Helper()
	l := &Log{t: t}
	l.Subscription = events.Subscribe(Settings(t, settings), func(e events.Event) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.events = append(l.events, e)
	})
	t.Cleanup(func() { require.NoError(t, l.Close(context.Background())) })
	return l
}

// Events flushes, and returns the events with one of the names, or all if none is given.
func (l *Log) Events(names ...string) []events.Event {
	require.NoError(l.t, l.Flush(context.Background()))
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.events), func(e events.Event) bool {
		return len(names) > 0 && !slices.Contains(names, e.Name())
	})
}

// Field returns a field that must exist and be a T.
func Field[T any](t testing.TB, e events.Event, name string) T {
	t.Helper()
	value, _ := e.Field(name)
	typed, ok := value.(T)
	require.True(t, ok, "%s has no %T field %s", e.Name(), typed, name)
	return typed
}

// A Buffer is text that goroutines may write and read at once.
type Buffer struct {
	mu sync.Mutex
	b  strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// CaptureLog redirects the default logger until the test ends.
func CaptureLog(t testing.TB) *Buffer {
	b, old := new(Buffer), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(b, nil)))
	t.Cleanup(func() { slog.SetDefault(old) })
	return b
}

// PanicText returns what fn panics with, as text, or "" if it does not.
func PanicText(fn func()) (text string) {
	defer func() {
		if value := recover(); value != nil {
			text = fmt.Sprint(value)
		}
	}()
	fn()
	return ""
}

// Cancelled returns a context like a signal's after the signal.
func Cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
