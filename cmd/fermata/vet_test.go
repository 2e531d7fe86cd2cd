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

func TestOnlyALaterReleaseOfGoIsRefused(t *testing.T) {
	for inUse, refused := range map[string]bool{
		"go1.26.0": false, "go1.26.9\n": false, "go1.25.4": false, "": false,
		"go1.27rc1": true, "go1.27.3\r\n": true, "go1.27.3-X:jsonv2": true, "devel go1.28-abcdef Mon": true, "go1.100.0": true,
	} {
		assert.Equal(t, refused, checkGoVersion("go1.26.8 X:jsonv2", inUse) != nil, inUse)
	}
	assert.NoError(t, checkGoVersion("unknown", "go1.27.3"))
}

func TestVetUnderALaterGoSaysToReinstall(t *testing.T) {
	tool := filepath.Join(t.TempDir(), "fermata.exe")
	require.NoError(t, exec.CommandContext(t.Context(), "go", "build", "-ldflags=-X=runtime.buildVersion=go1.25.1", "-o", tool, ".").Run())
	const advice = `^fermata: vet was built with go1.25.1 .* reinstall it: GOTOOLCHAIN=go1\S+ go install \S+\n`

	out, err := exec.CommandContext(t.Context(), tool, "vet", "./internal/vet/testdata/helper").CombinedOutput()
	assert.EqualError(t, err, "exit status 1")
	assert.Regexp(t, advice+`$`, string(out))

	out, err = exec.CommandContext(t.Context(), "go", "vet", "-vettool="+tool, "./internal/vet/testdata/helper").CombinedOutput()
	assert.EqualError(t, err, "exit status 1")
	assert.Regexp(t, advice+`(go: .*\n){1,2}$`, string(out), "go vet adds a line or two of its own")
}
