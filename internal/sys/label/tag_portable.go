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

// Fits reports whether ctx has the labels that the tag was fitted to.
func (t *Tag) Fits(ctx context.Context) bool {
	return ctx.Value(contextKey) == t.host && t.merged != nil
}

// Fit prepares the tag for a goroutine with the labels in ctx. It allocates.
func (t *Tag) Fit(ctx context.Context) {
	t.host = ctx.Value(contextKey)
	t.merged = t.ID.On(context.WithValue(context.Background(), contextKey, t.host), t.name)
}

// Wear labels the calling goroutine with a tag that fits it.
func (t *Tag) Wear() { pprof.SetGoroutineLabels(t.merged) }

// Worn is taken to be true.
func (t *Tag) Worn() bool { return true }

// WornAmongOthers is taken to be false.
func (t *Tag) WornAmongOthers() bool { return false }

// Remove gives the goroutine the labels in ctx.
func (t *Tag) Remove(ctx context.Context) { pprof.SetGoroutineLabels(ctx) }
