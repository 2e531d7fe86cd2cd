package analysis

import (
	"context"
	"maps"
	"slices"

	"github.com/fermata-go/fermata/internal/analysis/source"
)

const maxOperations = 200

// Pauses describes a recording's stops.
type Pauses struct {
	Operations []OperationSummary `json:"operations"`
	Longest    []Stop             `json:"longest"`
}

// An OperationSummary describes the stops of one name.
type OperationSummary struct {
	Name            string `json:"name"`
	Failed          int64  `json:"failed"`
	TimeToSafepoint Spread `json:"time_to_safepoint"`
	AtSafepoint     Spread `json:"at_safepoint"`
	Release         Spread `json:"release"`
}

type pauseCounter struct {
	operations map[string]*OperationSummary
	longest    top[Stop]
}

func newPauseCounter(limit int) *pauseCounter {
	return &pauseCounter{map[string]*OperationSummary{}, top[Stop]{limit: limit, size: (*Stop).Length, items: []Stop{}}}
}

func (p *pauseCounter) add(s Stop) {
	op := entry(p.operations, s.Operation, maxOperations, func(name string) *OperationSummary { return &OperationSummary{Name: name} })
	op.TimeToSafepoint.add(s.TimeToSafepoint)
	op.AtSafepoint.add(s.AtSafepoint)
	op.Release.add(s.Release)
	if s.Error != "" {
		op.Failed++
	}
	p.longest.offer(s)
}

func (p *pauseCounter) finish() Pauses {
	result := Pauses{Operations: []OperationSummary{}, Longest: p.longest.sorted()}
	for _, name := range slices.Sorted(maps.Keys(p.operations)) {
		op := p.operations[name]
		op.TimeToSafepoint.finish()
		op.AtSafepoint.finish()
		op.Release.finish()
		result.Operations = append(result.Operations, *op)
	}
	return result
}

// FindPauses reads src once, and keeps the limit longest stops. limit is at least 1.
func FindPauses(ctx context.Context, src *source.Source, limit int) (Pauses, error) {
	p := newPauseCounter(limit)
	f := newStopFinder(p.add)
	err := f.scan(ctx, src, f.add)
	return p.finish(), err
}
