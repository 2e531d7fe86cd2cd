// Package settings is the language that says which events a subscriber wants.
package settings

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

// Settings is an immutable list of rules. Later rules override earlier ones.
type Settings struct{ rules []rule }

// A rule changes the types whose names match its pattern. Nil leaves a value alone.
type rule struct {
	pattern   string // in lower case
	off       bool
	stack     *bool
	threshold *time.Duration
}

func (r *rule) matches(name string) bool {
	// To path.Match a slash ends what a star covers; here it is a letter like any other.
	flatten := func(s string) string { return strings.ReplaceAll(s, "/", " ") }
	ok, _ := path.Match(flatten(r.pattern), flatten(strings.ToLower(name))) // Parse admits no bad pattern
	return ok
}

// Select is an [event.Selector].
func (s Settings) Select(name string, setting event.Setting) event.Setting {
	for _, r := range s.rules {
		if !r.matches(name) {
			continue
		}
		setting.On = !r.off
		if r.stack != nil {
			setting.Stack = *r.stack
		}
		if r.threshold != nil {
			setting.Threshold = *r.threshold
		}
	}
	return setting
}

// Then returns s with the rules of later after its own.
func (s Settings) Then(later Settings) Settings {
	return Settings{slices.Concat(s.rules, later.rules)}
}

// String returns text that parses to the same settings.
func (s Settings) String() string {
	texts := make([]string, len(s.rules))
	for i, r := range s.rules {
		texts[i] = r.pattern
		if r.off {
			texts[i] += ":off"
		}
		if r.threshold != nil {
			texts[i] += ":threshold=" + r.threshold.String()
		}
		if r.stack != nil {
			texts[i] += ":stack"
			if !*r.stack {
				texts[i] += "=off"
			}
		}
	}
	return strings.Join(texts, ", ")
}
