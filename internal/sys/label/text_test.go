package label_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/sys/label"
)

func TestTextQuotesOnlyWhatCouldBeMisread(t *testing.T) {
	assert.Equal(t, `job=7, query=a=b,c, user=Ann "A" Lee`, label.Text(map[string]string{"user": `Ann "A" Lee`, "job": "7", "query": "a=b,c"}))
	assert.Equal(t, `a="1, b=2", "k=1"=v`, label.Text(map[string]string{"a": "1, b=2", "k=1": "v"}))
}

func TestParseReadsWhatVersion1Wrote(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"":                        {},
		"job=7, user=u1":          {"job": "7", "user": "u1"},
		"name=Lee, Ann, user=a=b": {"name": "Lee, Ann", "user": "a=b"},
		`etag="x", open="y`:       {"etag": `"x"`, "open": `"y`},
	} {
		assert.Equal(t, want, label.Parse(text), text)
	}
}

func FuzzParseIsTheInverseOfText(f *testing.F) {
	awkward := []string{"", "a", "=", ", ", ",", " ", `"`, `"a"`, `"a, b"`, "`a, b`", "'='", `\`, "a=1, b=2", "\n\xff, "}
	for _, key := range awkward {
		for _, value := range awkward {
			f.Add(key, value, value, key)
		}
	}
	f.Fuzz(func(t *testing.T, key1, value1, key2, value2 string) {
		labels := map[string]string{key1: value1, key2: value2}
		text := label.Text(labels)
		assert.Equal(t, labels, label.Parse(text), text)
		assert.True(t, label.Has(text, key2+"="+value2), text)
	})
}
