package events

import "github.com/fermata-go/fermata/internal/event/settings"

// Settings say which events a subscriber wants. The zero value wants none.
// They are immutable, and work with [flag.TextVar] and configuration decoders.
type Settings struct{ rules settings.Settings }

// ParseSettings reads a list of rules, such as
//
//	safepoint.*, db.query:threshold=1ms:stack, task.*:off
//
// A rule is a name, in which * stands for any text and ? for one character,
// followed by options:
//
//	on, off            a rule turns its types on unless it says off
//	threshold=1ms      leave out shorter spans
//	stack, stack=off   record where each event ends
//	throttle=100/s     keep at most so many; or throttle=off
//	period=5s          how often to sample a periodic type
//
// The words default and profile stand for presets. The first is fit to leave on, and the
// second adds short waits, stacks and profiling samples.
//
// Commas or line ends separate rules, and a later rule overrides what it sets.
// Letter case and spaces make no difference, and # starts a comment.
func ParseSettings(text string) (Settings, error) {
	s, err := settings.Parse(text)
	return Settings{s}, err
}

// Check reports each pattern that matches no type defined so far, with the nearest name.
// Such a pattern is no error to [ParseSettings], since its type may be defined later.
func (s Settings) Check() error { return s.rules.Check() }

// String returns text that [ParseSettings] reads back to the same settings.
func (s Settings) String() string { return s.rules.String() }

// MarshalText implements [encoding.TextMarshaler].
func (s Settings) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. On error s is unchanged.
func (s *Settings) UnmarshalText(text []byte) error {
	parsed, err := ParseSettings(string(text))
	if err == nil {
		*s = parsed
	}
	return err
}
