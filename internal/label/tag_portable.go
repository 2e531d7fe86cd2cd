//go:build purego

package label

import (
	"context"
	"runtime/pprof"
)

// A Tag labels the goroutine that wears it. Go offers no way to read a goroutine's
// labels, so as with [pprof.Do] the host's are taken to be those in the context.
type Tag struct {
	ID     ID
	host   any             // the labels last found
	merged context.Context // those with ID added
	name   string
}

// Wear labels the calling goroutine. It allocates only when the context's labels
// are not those of the last call.
func (t *Tag) Wear(ctx context.Context) {
	if host := ctx.Value(contextKey); host != t.host || t.merged == nil {
		t.host, t.merged = host, t.ID.On(context.WithValue(context.Background(), contextKey, host), t.name)
	}
	pprof.SetGoroutineLabels(t.merged)
}

// Remove gives the goroutine the labels in ctx.
func (t *Tag) Remove(ctx context.Context) { pprof.SetGoroutineLabels(ctx) }
