package events_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	const want = "safepoint.*, db.query:threshold=1ms:stack, task.*:off"
	for _, text := range []string{
		want,
		"SAFEPOINT.*,DB.Query:Threshold=1MS:STACK,Task.*:Off",
		"  safepoint.* ,, db.query : stack = on : threshold = 1 ms ,\ttask.*: off ,",
		"\ufeff# always on\r\nsafepoint.*\r\n\r\ndb.query:threshold=1000µs:stack # slow ones\r\ntask.*:off\r\n",
		"safepoint.*:on\rdb.query:threshold=1000\u00a0μs:stack=true\rtask.*:off",
	} {
		assert.Equal(t, want, testutil.Settings(t, text).String(), "%q", text)
	}
}

func TestSettingsMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb:treshold=1ms":         `line 2, in "b:treshold=1ms": unknown option "treshold"; the nearest is "threshold"`,
		"a:threshold=5":             `threshold needs a duration such as 1ms, not "5"`,
		"a:threshold=-1ms":          `not "-1ms"`,
		"a:threshold=1 5ms":         `not "1 5ms"`,
		"a:threshold":               "threshold needs a duration",
		"a:stack=maybe":             `stack is on or off, not "maybe"`,
		"a:off=1":                   "off takes no value",
		"a:throttle=100":            "throttle needs a rate such as 100/s",
		"a:period=1us":              "at least 1ms",
		"default:stack":             "takes no options",
		"\xff\xfea\x00":             "save that as UTF-8",
		"a b":                       "a comma separates rules",
		":stack":                    "must come first",
		strings.Repeat("a,", 40000): "more than the limit",
	} {
		_, err := events.ParseSettings(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestNamesMatchInAnyCaseAndAcrossSlashes(t *testing.T) {
	typ := events.Define[number]("Test.HTTP/Get")
	for text, want := range map[string]bool{"test.http/get": true, "*": true, "TEST.*": true, "test.http?get": true, "test.http": false, "": false} {
		log := testutil.Listen(t, text)
		assert.Equal(t, want, typ.Enabled(), text)
		require.NoError(t, log.Close(bg))
	}
}

func TestRatesAndPresets(t *testing.T) {
	assert.Equal(t, "default, a:throttle=100/1s, b:period=2s:throttle=5/10m0s, c:throttle=off",
		testutil.Settings(t, "Default, a:throttle = 100 / S, b:throttle=5/10 m:period=2 s, c:throttle=OFF").String())
	testutil.Listen(t, "default, test.texts:off")
	assert.True(t, numbered.Enabled())
	assert.False(t, worded.Enabled())
}

func TestCheckFindsPatternsThatMatchNothing(t *testing.T) {
	require.NoError(t, testutil.Settings(t, "profile, test.*, go.runtime, safepoint.*").Check())
	assert.EqualError(t, testutil.Settings(t, "defualt, safepiont.*, test.numbr:off").Check(), `"defualt" matches no event; the nearest is "default"
"safepiont.*" matches no event; the nearest is "safepoint.*"
"test.numbr" matches no event; the nearest is "test.number"`)
}

func FuzzParseSettings(f *testing.F) {
	f.Add("safepoint.*, db.query:threshold=1 ms:stack=off # why\ntask.*:off")
	f.Add("default, a:throttle=10/s:period=2s")
	f.Fuzz(func(t *testing.T, text string) {
		var s events.Settings
		if s.UnmarshalText([]byte(text)) != nil {
			assert.Empty(t, s.String())
			return
		}
		if len(s.String()) < 60_000 {
			assert.Equal(t, s.String(), testutil.Settings(t, s.String()).String())
		}
	})
}
