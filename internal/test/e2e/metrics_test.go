//go:build unix

package e2e

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/require"
)

var promQL = parser.NewParser(parser.Options{})

type sample struct {
	labels labels.Labels
	value  float64
}

type samples []sample

// scrape reads the Collector's endpoint with Prometheus's own parser.
func (c *collector) scrape(t *testing.T) (all samples) {
	t.Helper()
	page := textparse.NewPromParser(request(t, http.MethodGet, "http://"+c.prometheus+"/metrics"), labels.NewSymbolTable(), false)
	for {
		entry, err := page.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		if entry == textparse.EntrySeries {
			var s sample
			_, _, s.value = page.Series()
			page.Labels(&s.labels)
			all = append(all, s)
		}
	}
}

func (ss samples) matching(selector []*labels.Matcher) samples {
	return slices.DeleteFunc(slices.Clone(ss), func(s sample) bool { return !labels.Selector(selector).Matches(s.labels) })
}

// count sums the series that a PromQL selector picks.
func (c *collector) count(t *testing.T, selector string) (sum int) {
	t.Helper()
	matchers, err := promQL.ParseMetricSelector(selector)
	require.NoError(t, err)
	for _, s := range c.scrape(t).matching(matchers) {
		sum += int(s.value)
	}
	return sum
}

// awaitCount waits for a counter to reach want, which it must not pass.
func (c *collector) awaitCount(t *testing.T, selector string, want int) {
	t.Helper()
	await(t, selector, func() bool { return c.count(t, selector) >= want })
	require.Equal(t, want, c.count(t, selector), selector)
}
