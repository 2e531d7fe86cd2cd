package main

import (
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An expectation says which verdicts are right. Each field is a list with spaces between.
type expectation struct {
	causes   string // the verdict's cause is one of these
	names    string // its text has each of these; a|b means either
	innocent string // neither its text nor its advice has any of these, or any of the decoys
}

const decoys = "trackVisit /beacon tallyStats awaitRefunds syncWarehouse /warehouse"

var expectations = map[string]expectation{
	"none": {causes: "nothing_wrong"},

	"mutex":        {causes: "lock", names: "lookUpPrice refreshPrices /prices"},
	"convoy":       {causes: "lock", names: "reserveStock UPDATE"},
	"rwmutex":      {causes: "lock", names: "browseCatalog exportCatalog"},
	"once":         {causes: "lock slow_call", names: "showHome loadTheme|/theme"},
	"singleflight": {causes: "lock channel slow_call", names: "listCategories fetchCategories|/taxonomy"},
	"log-pipe":     {causes: "lock system_call", names: "logRequest", innocent: "loadProduct"},

	"db-pool":     {causes: "pool", names: "loadProduct reportSales"},
	"db-convoy":   {causes: "pool", names: "countStock|loadProduct exportOrders"},
	"semaphore":   {causes: "pool channel", names: "resizeImage importPhotos"},
	"http-conns":  {causes: "pool", names: "quoteShipping trackParcels"},
	"worker-pool": {causes: "pool channel", names: "confirmOrder sendNewsletter"},

	"full-channel": {causes: "channel", names: "recordView uploadView|consumeViews"},
	"batcher":      {causes: "sleep channel", names: "saveRating batchRatings"},
	"fan-out":      {causes: "slow_call", names: "fetchSuggestions /suggestions", innocent: "fetchBanner /banner fetchReviews /reviews fetchWishlist"},

	"flock":      {causes: "system_call", names: "saveReceipt Flock|flock"},
	"subprocess": {causes: "system_call slow_call", names: "convertToPDF"},

	"slow-peer":  {causes: "slow_call", names: "fetchTax /vat", innocent: "fetchPrice findCoupons"},
	"slow-query": {causes: "slow_call", names: "findCoupons SELECT", innocent: "fetchPrice fetchTax"},
	"deadline":   {causes: "timeout", names: "checkFraud /fraud"},
	"n-plus-one": {causes: "many_calls", names: "loadItems SELECT 120"},

	"retries":    {causes: "retries", names: "chargeCard /charge"},
	"rate-limit": {causes: "sleep", names: "geocodeAddress"},

	"regexp":    {causes: "computing", names: "matchDescriptions"},
	"busy-cpus": {causes: "busy_goroutines", names: "indexShard|rebuildIndex"},
	"gc":        {causes: "gc", names: "trainRecommender"},

	"stack-dump": {causes: "stop_the_world", names: "dumpGoroutines", innocent: "keepSession"},
	"frozen":     {causes: "frozen"},
	"checkpoint": {causes: "long_operation", names: "checkpoint"},

	// Of two causes on different routes, the one that delays many more requests comes first.
	"mutex,retries":    {causes: "lock", names: "lookUpPrice refreshPrices", innocent: "chargeCard"},
	"regexp,semaphore": {causes: "pool channel", names: "resizeImage importPhotos", innocent: "matchDescriptions"},
	// These two strike the same requests, for the same time.
	"slow-peer,slow-query": {causes: "slow_call", names: "fetchTax|/vat findCoupons|SELECT", innocent: "fetchPrice"},
}

type verdict struct{ Cause, Text, Next string }

func TestVerdicts(t *testing.T) {
	if testing.Short() {
		t.Skip("each cause runs for three seconds")
	}
	bin := t.TempDir()
	shop, fermata := filepath.Join(bin, "shop"), filepath.Join(bin, "fermata")
	output(t, "go", "build", "-o", shop, ".")
	output(t, "go", "-C", "../..", "build", "-o", fermata, "./cmd/fermata")

	for _, names := range slices.Sorted(maps.Keys(expectations)) {
		t.Run(names, func(t *testing.T) {
			want := expectations[names]
			recording := filepath.Join(t.TempDir(), "shop.fermata")
			printed := output(t, shop, "-cause", names, "-o", recording, "-fermata", fermata)
			t.Log(printed)
			longest := longestLatency(t, printed)
			if names != "none" {
				require.Greater(t, longest, 100*time.Millisecond, "the cause made no request slow")
			} else if longest >= 20*time.Millisecond {
				want.causes += " busy_machine throttling" // a request was slow by Fermata's rule, with nothing planted
			}

			var explained []struct{ Verdict verdict }
			require.NoError(t, json.Unmarshal([]byte(output(t, fermata, "explain", "--json", recording)), &explained))
			require.NotEmpty(t, explained)
			want.check(t, explained[0].Verdict)
		})
	}
}

func (want expectation) check(t *testing.T, got verdict) {
	assert.Contains(t, strings.Fields(want.causes), got.Cause)
	for name := range strings.FieldsSeq(want.names) {
		assert.Regexp(t, `(`+name+`)\b`, got.Text)
	}
	for name := range strings.FieldsSeq(decoys + " " + want.innocent) {
		assert.NotContains(t, got.Text+"\n"+got.Next, name)
	}
	if got.Cause != "nothing_wrong" {
		assert.NotEmpty(t, got.Next, "the verdict gives no advice")
	}
}

func TestEveryCauseHasAnExpectation(t *testing.T) {
	for _, c := range allCauses {
		assert.Contains(t, expectations, c.name)
	}
}

func TestParseCauses(t *testing.T) {
	causes, err := parseCauses(" Mutex, gc,mutex")
	require.NoError(t, err)
	require.Len(t, causes, 2)
	assert.Equal(t, "mutex gc", causes[0].name+" "+causes[1].name)

	_, err = parseCauses("mutex,mutx")
	assert.ErrorContains(t, err, `no cause "mutx"`)
}

// longestLatency returns the longest of the latencies that the load generator printed.
func longestLatency(t *testing.T, printed string) time.Duration {
	var lengths []time.Duration
	for _, match := range regexp.MustCompile(`median \S+, longest (\S+), \d+ of`).FindAllStringSubmatch(printed, -1) {
		length, err := time.ParseDuration(match[1])
		require.NoError(t, err)
		lengths = append(lengths, length)
	}
	require.NotEmpty(t, lengths)
	return slices.Max(lengths)
}

func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%v: %s", cmd, &stderr)
	return string(stdout)
}
