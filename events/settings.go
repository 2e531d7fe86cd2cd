package events

import "github.com/fermata-go/fermata/internal/settings"

// Settings say which events a subscriber wants. The zero value wants none.
// They are immutable, and work with [flag.TextVar] and configuration decoders.
type Settings settings.Settings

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
//
// Commas or line ends separate rules, and a later rule overrides what it sets.
// Letter case and spaces make no difference, and # starts a comment.
func ParseSettings(text string) (Settings, error) {
	s, err := settings.Parse(text)
	return Settings(s), err
}

// String returns text that [ParseSettings] reads back to the same settings.
func (s Settings) String() string { return settings.Settings(s).String() }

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
