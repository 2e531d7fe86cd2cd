package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fermata-go/fermata/internal/event"
)

// maxText is far more than anyone writes, and keeps a wrong file from being matched
// against every type.
const maxText = 64 << 10

// Parse reads rules separated by commas or line ends.
func Parse(text string) (Settings, error) {
	if len(text) > maxText {
		return Settings{}, fmt.Errorf("event settings: %d bytes are more than the limit of %d", len(text), maxText)
	}
	if strings.ContainsRune(text, 0) {
		return Settings{}, errors.New("event settings: the text has NUL bytes; if it is from a file, save that as UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text)
	var s Settings
	for n, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		for item := range strings.SplitSeq(line, ",") {
			item = strings.TrimSpace(item)
			if item == "" {
				continue
			}
			r, err := parseRule(strings.ToLower(item))
			if err != nil {
				return Settings{}, fmt.Errorf("event settings: line %d, in %.80q: %w", n+1, item, err)
			}
			s.rules = append(s.rules, r)
		}
	}
	return s, nil
}

// Must parses settings that are part of the program.
func Must(text string) Settings {
	s, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return s
}

func parseRule(text string) (rule, error) {
	parts := strings.Split(text, ":")
	r := rule{pattern: strings.Clone(strings.TrimSpace(parts[0]))}
	if r.pattern == "" {
		return r, errors.New("an event's name or a pattern must come first")
	}
	for _, c := range r.pattern {
		if c == utf8.RuneError {
			return r, errors.New("the text is not UTF-8")
		}
		if !event.IsNameRune(c) && c != '*' && c != '?' {
			return r, fmt.Errorf("%q cannot be part of a name; a comma separates rules, and a colon starts an option", c)
		}
	}
	if _, preset := presets[r.pattern]; preset && len(parts) > 1 {
		return r, fmt.Errorf("the preset %s takes no options; add a rule after it", r.pattern)
	}
	for _, option := range parts[1:] {
		key, value, hasValue := strings.Cut(option, "=")
		if err := r.set(strings.TrimSpace(key), strings.TrimSpace(value), hasValue); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *rule) set(key, value string, hasValue bool) error {
	switch key {
	case "on", "off":
		if hasValue {
			return fmt.Errorf("%s takes no value", key)
		}
		r.off = key == "off"
	case "stack":
		on := !hasValue || value == "on" || value == "true"
		if !on && value != "off" && value != "false" {
			return fmt.Errorf("stack is on or off, not %.40q", value)
		}
		r.stack = &on
	case "threshold":
		d, err := ParseDuration(value)
		if err != nil {
			return fmt.Errorf("threshold needs a duration such as 1ms, not %.40q", value)
		}
		r.threshold = &d
	case "period":
		d, err := ParseDuration(value)
		if err != nil || d < event.MinPeriod {
			return fmt.Errorf("period needs a duration of at least %v, not %.40q", event.MinPeriod, value)
		}
		r.period = &d
	case "throttle":
		rate, ok := parseRate(value)
		if !ok {
			return fmt.Errorf("throttle needs a rate such as 100/s, or off, not %.40q", value)
		}
		r.throttle = &rate
	default:
		return fmt.Errorf("unknown option %.40q; the nearest is %q", key, nearest(key, []string{"on", "off", "stack", "threshold", "period", "throttle"}))
	}
	return nil
}

func parseRate(text string) (rate event.Rate, ok bool) {
	if text == "off" {
		return rate, true
	}
	count, per, _ := strings.Cut(text, "/")
	n, err := strconv.ParseInt(strings.TrimSpace(count), 10, 32)
	per = strings.TrimSpace(per)
	if strings.IndexFunc(per, unicode.IsLetter) == 0 {
		per = "1" + per
	}
	d, perErr := ParseDuration(per)
	return event.Rate{Count: n, Per: d}, err == nil && perErr == nil && n > 0 && d > 0
}

// ParseDuration allows a space before the unit, and no other: "1 5ms" is not 15ms.
func ParseDuration(text string) (time.Duration, error) {
	if words := strings.Fields(text); len(words) == 2 && !strings.ContainsAny(words[1], ".0123456789") {
		text = words[0] + words[1]
	}
	d, err := time.ParseDuration(text)
	if err == nil && d < 0 {
		err = errors.New("negative")
	}
	return d, err
}
