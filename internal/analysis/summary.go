package analysis

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
)

// maxTypes keeps a summary's histograms, at 40 KiB each, under 50 MiB.
const maxTypes = 1200

// A Summary says what a recording holds.
type Summary struct {
	Runs    []format.Info    `json:"runs"`
	Events  int64            `json:"events"`
	Lost    int64            `json:"lost"`
	Types   []TypeSummary    `json:"types"` // the most frequent first
	Changes []SettingsChange `json:"settings_changes,omitempty"`

	InProgress OpenList `json:"in_progress,omitzero"`
}

// A TypeSummary describes the durations of one type of event.
type TypeSummary struct {
	Name string `json:"name"`
	Spread
}

type summarizer struct {
	Summary
	src    *source.Source
	byName map[string]*TypeSummary
	types  perType[*TypeSummary]
	open   OpenEvents
}

func newSummarizer(src *source.Source) *summarizer {
	s := &summarizer{src: src, byName: map[string]*TypeSummary{}}
	s.types.choose = func(schema *event.Schema) *TypeSummary {
		return entry(s.byName, schema.Name, maxTypes, func(name string) *TypeSummary { return &TypeSummary{Name: name} })
	}
	return s
}

func (s *summarizer) add(r event.Record) bool {
	t := s.types.of(r)
	t.add(r.Duration())
	switch r.Schema().Name {
	case event.LostName:
		s.Lost += int64(catalog.Lost.Decode(r).Count)
	case catalog.Settings.Name:
		addSettingsChange(&s.Changes, s.src.Run, r)
	case catalog.InProgress.Name:
		s.open.Add(s.src, r)
	}
	return true
}

func (s *summarizer) finish() Summary {
	s.Runs, s.Types, s.Lost = s.src.Runs, []TypeSummary{}, max(s.Lost-s.src.Recovered, 0)
	s.InProgress = s.open.list(s.src)
	for t := range maps.Values(s.byName) {
		t.finish()
		s.Events, s.Types = s.Events+t.Count, append(s.Types, *t)
	}
	slices.SortFunc(s.Types, func(a, b TypeSummary) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	return s.Summary
}

// Summarize reads src once.
func Summarize(ctx context.Context, src *source.Source) (Summary, error) {
	s := newSummarizer(src)
	err := src.Each(ctx, s.add)
	return s.finish(), err
}
