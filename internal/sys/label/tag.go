package label

import (
	"context"
	"runtime/pprof"
)

// A portableTag is the part of a [Tag] that needs only package pprof's API. That API cannot read a
// goroutine's labels, so as with [pprof.Do] the host's are taken to be those in the context.
type portableTag struct {
	host   any             // the labels last found in a context
	merged context.Context // those labels and the tag's
}

func (p *portableTag) preparedFor(ctx context.Context) bool {
	return p.merged != nil && contextKey != nil && ctx.Value(contextKey) == p.host
}

func (p *portableTag) prepare(ctx context.Context, id ID, name string) {
	var labels []string // a copy, so that the tag does not keep ctx alive
	pprof.ForLabels(ctx, func(key, value string) bool {
		labels = append(labels, key, value)
		return true
	})
	p.merged = id.On(pprof.WithLabels(context.Background(), pprof.Labels(labels...)), name)
	if contextKey != nil {
		p.host = ctx.Value(contextKey)
	}
}
