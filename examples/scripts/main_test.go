package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTenantsFinishBesideARunawayAndAStuckScript(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	for _, want := range []string{
		"gold: primes.star = 78498",
		"silver: queens.star = 92",
		"stuck task's: 1",
		"runaway.star of careless is suspended",
		"runaway.star ended: Starlark computation cancelled: over its allowance",
		`for "stuck.star" (blocked in scripts.legacyService.lookUp`,
		`dated: stuck.star = "a late answer"`,
	} {
		assert.Contains(t, out.String(), want)
	}
}
