package export

import (
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/event"
)

// maxWaitingBytes bounds the spans that wait for their requests: about 200,000.
const maxWaitingBytes = 32 << 20

// strayTrack has the spans that outlived their requests, or whose requests the export does not have.
const strayTrack = "spans outside a request"

// addSpan writes a request with all that is under it, and keeps any other span until its request comes.
func (p *perfetto) addSpan(r event.Record) {
	if analysis.IsRequest(r) {
		p.addTree(p.spans.Take(r))
		return
	}
	p.spans.Add(r.Clone())
	if p.spans.Bytes > maxWaitingBytes {
		p.addWaitingSpans()
	}
}

func (p *perfetto) addWaitingSpans() {
	for _, tree := range p.spans.TakeAll() {
		p.addTree(tree)
	}
}

// finishProcess writes what is in progress, and the spans that still wait.
func (p *perfetto) finishProcess() {
	for _, r := range p.open.Records(p.src) {
		if analysis.IsSpan(r) {
			p.spans.Add(r)
		} else {
			p.addAlone(r)
		}
	}
	p.open = analysis.OpenEvents{}
	p.addWaitingSpans()
}

func (p *perfetto) addTree(tree analysis.SpanTree) {
	owner := event.Worker{Name: strayTrack}
	if analysis.IsRequest(tree.Record) {
		owner.Name = "request " + analysis.SpanName(tree.Record)
	}
	for trees := []analysis.SpanTree{tree}; len(trees) > 0; trees = trees[1:] {
		trees = p.nest(trees[0], p.trackFor(owner, trees[0].Record), trees)
	}
}

// nest writes a span on track, with its children inside it. Slices on one track must nest, so a child
// that overlaps the one before it, or is not within its parent, is instead appended to apart.
func (p *perfetto) nest(tree analysis.SpanTree, track uint64, apart []analysis.SpanTree) []analysis.SpanTree {
	p.begin(track, tree.Record)
	free, parentEnd := tree.UnixNano()
	for _, child := range tree.Children {
		if start, end := child.UnixNano(); start >= free && end <= parentEnd {
			free, apart = end, p.nest(child, track, apart)
		} else {
			apart = append(apart, child)
		}
	}
	p.end(track, tree.Record)
	return apart
}
