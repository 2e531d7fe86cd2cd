package vet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis/analysistest"
)

// withoutFacts lets analysistest check diagnostics alone: facts are checked by what they lead to.
type withoutFacts struct{ *testing.T }

func (t withoutFacts) Errorf(format string, args ...any) {
	if len(args) < 2 || args[1] != "fact" {
		t.T.Errorf(format, args...)
	}
}

func TestChecks(t *testing.T) {
	root, err := filepath.Abs("../../../..")
	require.NoError(t, err)
	results := analysistest.Run(withoutFacts{t}, root, Analyzer, "./cmd/fermata/internal/vet/testdata/checks")
	require.Len(t, results, 1)
	offered := 0
	for _, d := range results[0].Diagnostics {
		for _, fix := range d.SuggestedFixes {
			offered++
			assert.True(t, strings.HasSuffix(string(fix.TextEdits[0].NewText), "w.Poll();"))
			at := results[0].Pass.Fset.Position(fix.TextEdits[0].Pos)
			text, err := os.ReadFile(at.Filename)
			require.NoError(t, err)
			assert.NotRegexp(t, `^ *//`, string(text[at.Offset:]), "the loop's comment would move to the poll")
		}
	}
	assert.Positive(t, offered)
}
