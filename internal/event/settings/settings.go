// Package settings is the language that says which events a subscriber wants.
package settings

import (
	"fmt"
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
	pattern   string // in lower case; or a preset's name
	off       bool
	stack     *bool
	threshold *time.Duration
	period    *time.Duration
	throttle  *event.Rate
}

// presets are settings that a word stands for.
var presets = map[string]Settings{}

func init() {
	presets["default"] = Must("*")
	presets["profile"] = Must(`*, profile.*
		task.*:threshold=100us, worker.block:threshold=100us:stack, worker.pause:stack, go.runtime:period=50ms`)
}

// Match reports whether a name fits a lower-case pattern.
func Match(pattern, name string) bool {
	// To path.Match a slash ends what a star covers; here it is a letter like any other.
	flatten := func(s string) string { return strings.ReplaceAll(s, "/", " ") }
	ok, _ := path.Match(flatten(pattern), flatten(strings.ToLower(name))) // Parse admits no bad pattern
	return ok
}

func override[T any](value *T, with *T) {
	if with != nil {
		*value = *with
	}
}

// Select is an [event.Selector].
func (s Settings) Select(name string, setting event.Setting) event.Setting {
	for _, r := range s.rules {
		if preset, ok := presets[r.pattern]; ok {
			setting = preset.Select(name, setting)
		} else if Match(r.pattern, name) && (r.pattern != "*" || r.off || !setting.OptIn) {
			setting.On = !r.off
			override(&setting.Stack, r.stack)
			override(&setting.Threshold, r.threshold)
			override(&setting.Period, r.period)
			override(&setting.Throttle, r.throttle)
		}
	}
	return setting
}

// Then returns the rules of s followed by those of later.
func (s Settings) Then(later Settings) Settings { return Settings{slices.Concat(s.rules, later.rules)} }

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
		if r.period != nil {
			texts[i] += ":period=" + r.period.String()
		}
		if r.throttle != nil && r.throttle.Count == 0 {
			texts[i] += ":throttle=off"
		} else if r.throttle != nil {
			texts[i] += fmt.Sprintf(":throttle=%d/%v", r.throttle.Count, r.throttle.Per)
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
