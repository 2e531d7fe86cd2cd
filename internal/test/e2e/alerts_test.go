//go:build unix

package e2e

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// stalling makes checkpoints time out, on a compactor that never polls.
var stalling = []string{"-straggle", "1h", "-compact-every", "1ms", "-checkpoint-every", "1ms", "-checkpoint-timeout", "100ms"}

type alertRule struct {
	Alert, Record, Expr string
	Annotations         map[string]string
}

func alertRules(t *testing.T) (rules []alertRule) {
	t.Helper()
	text, err := os.ReadFile("../../../examples/collector/alerts.yaml")
	require.NoError(t, err)
	var file struct{ Groups []struct{ Rules []alertRule } }
	require.NoError(t, yaml.Unmarshal(text, &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	require.NotEmpty(t, rules)
	return rules
}

var templateLabel = regexp.MustCompile(`\$labels\.(\w+)`)

// labelsUsed returns those that a rule groups by or prints.
func labelsUsed(rule alertRule, expr parser.Expr) (names []string) {
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		if aggregate, ok := node.(*parser.AggregateExpr); ok {
			names = append(names, aggregate.Grouping...)
		}
		return nil
	})
	for _, text := range rule.Annotations {
		for _, match := range templateLabel.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

func TestAlertsUseOnlyMetricsAndLabelsThatAreServed(t *testing.T) {
	c := startCollector(t, "0")
	l := startLedger(t, c.env("http/protobuf"), stalling...)
	// These have no series until the first of their kind.
	await(t, "a stall, a pause and a task", func() bool {
		l.drive(t, 500)
		return !slices.ContainsFunc([]string{
			"fermata_stalls_total", "fermata_worker_pause_duration_seconds_count", "fermata_task_queue_duration_seconds_count",
			"fermata_safepoint_begin_duration_seconds_count",
		}, func(name string) bool { return c.count(t, name) == 0 })
	})
	served := c.scrape(t)
	for _, rule := range alertRules(t) {
		name := rule.Alert + rule.Record
		expr, err := promQL.ParseExpr(rule.Expr)
		require.NoError(t, err, name)
		var read samples
		for _, selector := range parser.ExtractSelectors(expr) {
			series := served.matching(selector)
			require.NotEmpty(t, series, "%s uses %v", name, selector)
			for _, used := range labelsUsed(rule, expr) {
				assert.True(t, series[0].labels.Has(used), "%s uses %s, which %v lacks", name, used, series[0].labels)
			}
			read = append(read, series...)
		}
		if rule.Record != "" { // for later rules, what it reads stands for what it records
			for _, s := range read {
				served = append(served, sample{labels: labels.NewBuilder(s.labels).Set("__name__", rule.Record).Labels()})
			}
		}
	}
}
