// Package text makes values fit for people to read, and users' names safe to keep.
package text

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Safe escapes all in s that a terminal would act on or hide.
func Safe(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return s
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// Lines is Safe, but keeps line ends and the tabs that begin lines.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		rest := strings.TrimLeft(line, "\t")
		lines[i] = line[:len(line)-len(rest)] + Safe(rest)
	}
	return strings.Join(lines, "\n")
}

// Duration rounds d to three digits.
func Duration(d time.Duration) string {
	unit := time.Duration(1)
	for d.Abs()/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// Time gives t in UTC to the microsecond, in a form that the command's flags read.
func Time(t time.Time) string { return string(AppendTime(nil, t)) }

// AppendTime appends [Time].
func AppendTime(b []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(b, "2006-01-02T15:04:05.000000Z")
}
