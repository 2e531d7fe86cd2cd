//go:build unix

package e2e

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

var release = module.Version{Path: "github.com/fermata-go/fermata", Version: "v0.0.1"}

func runIn(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s", args, &stderr)
	return strings.TrimSpace(string(out))
}

// publish makes a release of the checkout, in a module proxy's directory and in a git repository.
func publish(t *testing.T) (proxy, repository string) {
	proxy, repository = t.TempDir(), t.TempDir()
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, release, "../../.."))
	goMod, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	versions := filepath.Join(proxy, release.Path, "@v")
	require.NoError(t, os.MkdirAll(versions, 0o700))
	for name, content := range map[string][]byte{
		"list": []byte(release.Version), release.Version + ".info": []byte(`{"Version":"` + release.Version + `"}`),
		release.Version + ".mod": goMod, release.Version + ".zip": archive.Bytes(),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, name), content, 0o600))
	}
	require.NoError(t, zip.Unzip(repository, release, filepath.Join(versions, release.Version+".zip")))
	require.NoError(t, os.RemoveAll(filepath.Join(repository, ".git"))) // a worktree's is a file, which leads git to the real repository
	for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit -m release", "tag " + release.Version} {
		runIn(t, repository, strings.Fields("git "+args)...)
	}
	return proxy, repository
}

func TestANewcomerInstallsAndImportsIt(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	proxy, repository := publish(t)
	readme, err := os.ReadFile("../../../README.md")
	require.NoError(t, err)
	programs := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindAllStringSubmatch(string(readme), -1)
	require.Len(t, programs, 2)
	service, safepoints := programs[0][1], programs[1][1]
	runIn(t, repository, "go", "mod", "download", "all") // not in the checkout, whose go.sum it would change
	instrumentation, other := otelhttp+"@"+requirements(t, ".")[otelhttp], t.TempDir()
	for _, args := range []string{"mod init example.com/other", "get " + instrumentation, "mod download all"} {
		runIn(t, other, strings.Fields("go "+args)...)
	}
	dependencies := "file://" + runIn(t, ".", "go", "env", "GOMODCACHE") + "/cache/download"

	for name, env := range map[string]map[string]string{
		"zip": {"GOPROXY": "file://" + proxy + "," + dependencies},
		"git": {
			"GOPROXY": dependencies, "GONOPROXY": release.Path, "GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_COUNT": "1",
			"GIT_CONFIG_KEY_0": "url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + release.Path,
		},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			env["GOBIN"], env["GOMODCACHE"], env["GOSUMDB"], env["GOFLAGS"] = home, t.TempDir(), "off", "-modcacherw -trimpath"
			for name, value := range env {
				t.Setenv(name, value)
			}
			runIn(t, home, "go", "install", release.Path+"/cmd/fermata@"+release.Version, release.Path+"/examples/indexer@"+release.Version)
			assert.Contains(t, runIn(t, home, "./fermata", "--version"), release.Version)
			assert.Contains(t, runIn(t, home, "./indexer", "--record", "run.fermata"), "safepoint checkpoint")
			assert.Contains(t, runIn(t, home, "./fermata", "pauses", "run.fermata"), "checkpoint")
			assert.Contains(t, runIn(t, home, "./fermata", "report", "-o", "-", "run.fermata"), "<canvas")

			require.NoError(t, os.WriteFile(filepath.Join(home, "main.go"), []byte(safepoints), 0o600))
			runIn(t, home, "go", "mod", "init", "example.com/service")
			runIn(t, home, "go", "get", release.Path+"/runtime@"+release.Version)
			assert.Equal(t, "100000000\n<nil> <nil> <nil>", runIn(t, home, "go", "run", "."))

			addr := freeAddrs(t, 1)[0]
			require.NoError(t, os.WriteFile(filepath.Join(home, "main.go"), []byte(strings.ReplaceAll(service, "127.0.0.1:8080", addr)), 0o600))
			runIn(t, home, "go", "get", release.Path+"@"+release.Version, instrumentation)
			runIn(t, home, "go", "build", "-o", "service")
			assertServiceRecords(t, home, addr)
		})
	}
}

const otelhttp = "go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

// assertServiceRecords follows the README, with its service and the command in dir.
func assertServiceRecords(t *testing.T, dir, addr string) {
	installed := func(name string) program { return func() (string, error) { return filepath.Join(dir, name), nil } }
	service := installed("service").start(t, nil)
	await(t, "the service to listen", func() bool {
		require.True(t, service.running(), "the service exited")
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	request(t, http.MethodGet, "http://"+addr+"/items/1")
	recording := filepath.Join(dir, "service.fermata")
	installed("fermata").run(t, nil, "dump", "-o", recording, "http://"+addr+"/debug/fermata/")
	assert.Contains(t, installed("fermata").run(t, nil, "requests", recording), "GET /items/{id}")
}
