package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/fermata-go/fermata/internal/event"
)

// Check reports the patterns that match no defined type.
func (s Settings) Check() error { return s.CheckAgainst(event.Names()) }

// CheckAgainst reports the patterns that match none of names.
func (s Settings) CheckAgainst(names []string) error {
	var errs []error
	for _, pattern := range s.unmatched(names) {
		errs = append(errs, fmt.Errorf("%.80q matches no event; the nearest is %q", pattern, nearest(pattern, knownWords(names))))
	}
	return errors.Join(errs...)
}

// CheckNew is Check for the patterns that old lacks. The program's own may be for types that it defines later.
func (s Settings) CheckNew(old Settings) error {
	return Settings{slices.DeleteFunc(slices.Clone(s.rules), func(r rule) bool {
		return slices.ContainsFunc(old.rules, func(o rule) bool { return o.pattern == r.pattern })
	})}.Check()
}

// CheckNotSilent reports settings that turn on no defined type, unless that is plainly what they are for.
func (s Settings) CheckNotSilent() error {
	if len(s.rules) == 0 {
		return nil
	}
	for _, setting := range event.Resolve(s.Select) {
		if setting.On {
			return nil
		}
	}
	if err := s.Check(); err != nil {
		return err
	}
	if slices.ContainsFunc(s.rules, func(r rule) bool { return r.pattern == "*" && r.off }) {
		return nil
	}
	return fmt.Errorf(`%.80q turns no event on; to add to the usual settings, begin with "default,", and for none at all, say "*:off"`, s)
}

// CheckAtStart is CheckNotSilent for a program that may have yet to define its types. So a pattern
// that matches nothing counts as a mistake only if it is a letter or two from a known word.
func (s Settings) CheckAtStart() error {
	err := s.CheckNotSilent()
	if err == nil {
		return nil
	}
	names := event.Names()
	for _, pattern := range s.unmatched(names) {
		if distance(pattern, nearest(pattern, knownWords(names))) > min(len(pattern)/3, 2) {
			return nil
		}
	}
	return err
}

func (s Settings) unmatched(names []string) (patterns []string) {
	for _, r := range s.rules {
		if _, preset := presets[r.pattern]; !preset && !slices.ContainsFunc(names, func(name string) bool { return Match(r.pattern, name) }) {
			patterns = append(patterns, r.pattern)
		}
	}
	return patterns
}

func knownWords(names []string) []string {
	words := slices.Sorted(maps.Keys(presets))
	for _, name := range names {
		family, _, _ := strings.Cut(name, ".")
		words = append(words, name, family+".*")
	}
	return words
}

func nearest(word string, words []string) string {
	return slices.MinFunc(words, func(a, b string) int { return distance(word, a) - distance(word, b) })
}

func distance(typed, known string) int {
	return levenshtein.ComputeDistance(fmt.Sprintf("%.80s", typed), strings.ToLower(known))
}
