package catalog

import (
	"strings"

	"github.com/fermata-go/fermata/internal/event"
)

// MaxName bounds the names and routes that outlast their spans, in bytes.
const MaxName = 256

// BoundedName returns a name that pins at most MaxName bytes.
func BoundedName(name string) string {
	if len(name) <= MaxName {
		return name
	}
	return strings.Clone(event.Cut(name, MaxName))
}

// A word is like a number from manyDigits, and like a token from longWord bytes with two digits.
const manyDigits, longWord = 5, 24

// valueStarts begin a URL's query, a quotation, or the value of a setting or a column.
const valueStarts = `?'"=`

// weights counts a digit as one, and a byte that is enough by itself as manyDigits.
var weights = func() (table [256]uint8) {
	for _, c := range "0123456789" {
		table[c] = 1
	}
	for _, c := range valueStarts + "@" {
		table[c] = manyDigits
	}
	return table
}()

func isLikeValue(text string) bool {
	weight := 0
	for i := range len(text) {
		weight += int(weights[text[i]])
	}
	return weight >= manyDigits || weight >= 2 && len(text) >= longWord
}

// RecordedName returns a span's name as a recording holds it. OpenTelemetry asks for names with few
// values, but some instrumentation names a span for its URL or its SQL text. So the name ends at the
// first of valueStarts, and has a star for each word that is like an address, a number or a token.
func RecordedName(name string) string {
	name = BoundedName(name)
	if !isLikeValue(name) {
		return name
	}
	mark := ""
	if end := strings.IndexAny(name, valueStarts); end >= 0 {
		name, mark = name[:end], event.CutMark
	}
	var buffer [MaxName]byte
	masked := buffer[:0]
	for rest := name; rest != ""; {
		end := strings.IndexAny(rest, " /(),\t\n")
		if end < 0 {
			end = len(rest)
		}
		masked = appendMasked(masked, rest[:end])
		next := min(end+1, len(rest))
		masked, rest = append(masked, rest[end:next]...), rest[next:]
	}
	if mark == "" && string(masked) == name {
		return name
	}
	return string(append(masked, mark...))
}

// appendMasked judges the parts of a dotted name one by one, since a gRPC service's is long and has versions in it.
func appendMasked(text []byte, word string) []byte {
	if strings.Contains(word, "@") {
		return append(text, '*')
	}
	for part := range strings.SplitAfterSeq(word, ".") {
		if bare := strings.TrimSuffix(part, "."); isLikeValue(bare) {
			text, part = append(text, '*'), part[len(bare):]
		}
		text = append(text, part...)
	}
	return text
}
