//go:build purego

package label

import (
	"context"
	"runtime/pprof"
)

// A Tag adds an ID to a goroutine's labels. See tag_unsafe.go for the order of its steps.
type Tag struct {
	ID       ID
	name     string
	portable portableTag
}

// Rename sets the name that the tag shows from its next Fit.
func (t *Tag) Rename(name string) {
	if t.name != name {
		t.name, t.portable.merged = name, nil
	}
}

// Fits reports whether the tag is prepared for the labels in ctx.
func (t *Tag) Fits(ctx context.Context) bool { return t.portable.preparedFor(ctx) }

// Fit prepares the tag for a goroutine with the labels in ctx. It allocates.
func (t *Tag) Fit(ctx context.Context) { t.portable.prepare(ctx, t.ID, t.name) }

// Wear gives the calling goroutine the prepared labels.
func (t *Tag) Wear() { pprof.SetGoroutineLabels(t.portable.merged) }

// Worn is taken to be true.
func (t *Tag) Worn() bool { return true }

// WornAmongOthers is taken to be false.
func (t *Tag) WornAmongOthers() bool { return false }

// Remove gives the goroutine the labels in ctx.
func (t *Tag) Remove(ctx context.Context) { pprof.SetGoroutineLabels(ctx) }
