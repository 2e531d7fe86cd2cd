// Package buildtest checks what the compiler and linker make of the library.
package buildtest

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestHotPathsInline(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		t.Setenv("GOARCH", arch)
		t.Setenv("GOOS", "linux")
		var inMain strings.Builder
		for line := range strings.Lines(goCommand(t, "build", "-o", t.TempDir(), "-gcflags=-m", "./testdata/core")) {
			if strings.Contains(line, "main.go") {
				inMain.WriteString(line)
			}
		}
		for _, method := range []string{"Poll", "Quiescent", "State", "Begin", "End", "Emit", "Enabled"} {
			inlined := regexp.MustCompile(`inlining call to (safepoint|events)\..*\.` + method + `\n`)
			assert.True(t, inlined.MatchString(inMain.String()), "%s is not inlined on %s", method, arch)
		}
		assert.NotContains(t, inMain.String(), "moved to heap")
	}
}

// The branch that chooses a portable twin must not cost Enter, Leave, Run or an event a call.
func TestTheChoiceOfATwinInlines(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		t.Setenv("GOARCH", arch)
		t.Setenv("GOOS", "linux")
		assembly := goCommand(t, "build", "-gcflags=-S", "../../../safepoint", "../../event")
		for _, direct := range []string{"runtime.procPin", "runtime.procUnpin", "runtime/pprof.runtime_getProfLabel", "runtime/pprof.runtime_setProfLabel"} {
			assert.True(t, strings.Contains(assembly, "CALL\t"+direct+"(SB)"), "%s is not called directly on %s", direct, arch)
		}
		wrappers := regexp.MustCompile(`CALL\t\S*[./](Pin|Unpin|pinWith|unpinWith|either|\(\*Tag\)\.(Fits|Wear|Worn|Remove))(\.func\d+)?\(SB\)`)
		assert.Empty(t, wrappers.FindAllString(assembly, -1), "on %s", arch)
	}
}

func TestTheCoreLinksNoSDKAndStartsNoGoroutine(t *testing.T) {
	deps := goCommand(t, "list", "-deps", "./testdata/core", "../../../events/...")
	for _, unwanted := range []string{"otel/sdk", "grpc", "protobuf", "net/http"} {
		assert.NotContains(t, deps, unwanted)
	}
	assert.Equal(t, "goroutines: 1\nerror: <nil>\n", goCommand(t, "run", "./testdata/core"))
}
