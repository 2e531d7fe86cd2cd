package label

import (
	"strconv"
	"strings"
)

// separator is between two labels in a text.
const separator = ", "

// ambiguous reports whether a key or value could be misread if it were not quoted. A value
// may hold "=", since a key ends at the first.
func ambiguous(s string, isKey bool) bool {
	return strings.Contains(s, separator) || strings.HasPrefix(s, `"`) || isKey && strings.Contains(s, "=")
}

func quote(s string, isKey bool) string {
	if ambiguous(s, isKey) {
		return strconv.Quote(s)
	}
	return s
}

// cut returns the key or value that text starts with, and what follows the delimiter after it.
func cut(text, delimiter string, isKey bool) (s, rest string, found bool) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		s, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
		rest, found = strings.CutPrefix(text[len(quoted):], delimiter)
		if quote(s, isKey) == quoted && (found || rest == "") {
			return s, rest, found
		}
	}
	return strings.Cut(text, delimiter)
}

// Parse is the inverse of [Text]. Recordings of version 1 quote nothing, so quotes that Text
// would not have written are kept, and a part with no "=" belongs to the value before it.
func Parse(text string) map[string]string {
	labels := map[string]string{}
	var last string
	for text != "" {
		key, rest, found := cut(text, "=", true)
		if found && (!strings.Contains(key, separator) || strings.HasPrefix(text, strconv.Quote(key))) {
			last = key
			labels[key], text, _ = cut(rest, separator, false)
			continue
		}
		part, rest, _ := strings.Cut(text, separator)
		if len(labels) > 0 {
			labels[last] += separator + part
		}
		text = rest
	}
	return labels
}

// Has reports whether the labels in text include pair, which is "key=value", either as it
// is or as [Text] would quote it.
func Has(text, pair string) bool {
	trimmed := strings.TrimSpace(pair)
	for key, value := range Parse(text) {
		plain, quoted := key+"="+value, quote(key, true)+"="+quote(value, false)
		if pair == plain || trimmed == plain || trimmed == quoted {
			return true
		}
	}
	return false
}
