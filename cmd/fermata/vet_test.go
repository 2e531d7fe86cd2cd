package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVetRunsByItselfAndThroughGoVet(t *testing.T) {
	tool := filepath.Join(t.TempDir(), "fermata.exe")
	require.NoError(t, exec.CommandContext(t.Context(), "go", "build", "-o", tool, ".").Run())
	for _, command := range [][]string{{tool, "vet"}, {"go", "vet", "-vettool=" + tool}} {
		vet := func(pattern string) (string, int) {
			cmd := exec.CommandContext(t.Context(), command[0], append(command[1:], pattern)...)
			out, _ := cmd.CombinedOutput()
			return string(out), cmd.ProcessState.ExitCode()
		}
		out, status := vet("./internal/vet/testdata/checks")
		assert.Regexp(t, `(?m)waits.go:\d+:\d+: helper.Save, by way of os.WriteFile, can block`, out)
		assert.Equal(t, 1, status)
		out, status = vet("./internal/vet/testdata/helper")
		assert.Empty(t, out)
		assert.Zero(t, status)
	}
}
