package capture

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
)

func TestTheManualListsExactlyTheSafeKeys(t *testing.T) {
	page, err := os.ReadFile("../../../docs/requests.md")
	require.NoError(t, err)
	var tables [][]attribute.Key
	for _, rest := range strings.Split(string(page), "| Of | Keys |")[1:] {
		table, _, _ := strings.Cut(rest, "\n\n")
		var keys []attribute.Key
		for _, key := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(table, -1) {
			keys = append(keys, attribute.Key(key[1]))
		}
		tables = append(tables, keys)
	}
	require.Len(t, tables, 2)
	assert.ElementsMatch(t, safeKeys, tables[0])
	assert.ElementsMatch(t, safeResourceKeys, tables[1])
}
