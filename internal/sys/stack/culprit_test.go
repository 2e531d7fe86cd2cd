package stack

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStandardKnowsEveryPackageOfThisGo(t *testing.T) {
	require.True(t, slices.IsSorted(standardRoots))
	listed, err := exec.CommandContext(t.Context(), "go", "list", "std").Output()
	require.NoError(t, err)
	packages := strings.Fields(string(listed))
	require.Contains(t, packages, "net/http")
	for _, path := range packages {
		assert.True(t, Standard(path+".F"), path)
		assert.True(t, Standard(path+".(*T[example.com/shop.Item]).M"), path)
	}
}

func TestAModuleWithNoDotIsTheUsers(t *testing.T) {
	for _, function := range []string{
		"main.main", "shop.Price", "shop/cart.(*Cart).Add", "shop/internal/db.Query", "shop.Map[go.shape.int]",
		"logging.Print", "log-shipper/tail.Follow", "go.uber.org/zap.New", "text.example/wrap.Line",
	} {
		assert.False(t, Standard(function), function)
	}
	culprit, _ := CulpritFrame([]Frame{{Function: "sync.(*Mutex).Lock"}, {Function: "shop/cart.Add"}, {Function: "main.main"}})
	assert.Equal(t, "shop/cart.Add", culprit.Function)
}
