//go:build unix

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
)

// addFermata makes the module in dir require the checkout, and tidies it.
func addFermata(t *testing.T, dir string) {
	checkout, err := filepath.Abs("../../..")
	require.NoError(t, err)
	runIn(t, dir, "go", "mod", "edit", "-require", release.String(), "-replace", release.Path+"="+checkout)
	runIn(t, dir, "go", "mod", "tidy")
}

// requirements returns the versions in dir's go.mod, by module.
func requirements(t *testing.T, dir string) map[string]string {
	text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	require.NoError(t, err)
	file, err := modfile.Parse("go.mod", text, nil)
	require.NoError(t, err)
	versions := map[string]string{}
	for _, r := range file.Require {
		versions[r.Mod.Path] = r.Mod.Version
	}
	return versions
}

func publicPackages(t *testing.T) (paths []string) {
	for path := range strings.FieldsSeq(runIn(t, "../../..", "go", "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")) {
		if !strings.Contains(path, "/internal/") && !strings.Contains(path, "/examples/") {
			paths = append(paths, path)
		}
	}
	require.Contains(t, paths, release.Path+"/safepoint")
	return paths
}

func TestAHostKeepsItsVersions(t *testing.T) {
	for _, host := range []struct {
		name     string // of its program, in testdata
		requires []string
		kept     string // matches the modules that must not move
		grpc     string // its version afterwards
	}{
		{"otel141", []string{"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc@v1.41.0"}, ".", "v1.79.1"},
		// This gRPC is a year older than its OpenTelemetry. It rises to what the command's exporter needs, and no further.
		{"otel143", []string{"go.opentelemetry.io/otel/sdk@v1.43.0", "google.golang.org/grpc@v1.72.1"}, `^go\.opentelemetry\.io/`, "v1.79.1"},
	} {
		original := t.TempDir()
		require.NoError(t, os.CopyFS(original, os.DirFS("testdata/"+host.name)))
		runIn(t, original, "go", "mod", "init", "example.com/host")
		for _, required := range host.requires {
			runIn(t, original, "go", "mod", "edit", "-require", required)
		}
		runIn(t, original, "go", "mod", "tidy")
		before := requirements(t, original)
		require.Contains(t, before, "go.opentelemetry.io/otel")

		for _, path := range publicPackages(t) {
			t.Run(host.name+strings.TrimPrefix(path, release.Path), func(t *testing.T) {
				dir := t.TempDir()
				require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
				require.NoError(t, os.WriteFile(filepath.Join(dir, "fermata.go"), []byte("package main\nimport _ `"+path+"`\n"), 0o600))
				addFermata(t, dir)
				after := requirements(t, dir)
				require.Contains(t, after, release.Path)
				for module, version := range before {
					if regexp.MustCompile(host.kept).MatchString(module) {
						assert.Equal(t, version, after[module], module)
					}
				}
				assert.Equal(t, host.grpc, after["google.golang.org/grpc"])
				assert.Equal(t, "service: host", runIn(t, dir, "go", "run", "-trimpath", "."))
			})
		}
	}
}

func TestEachExampleBuildsOutsideTheTree(t *testing.T) {
	examples, err := os.ReadDir("../../../examples")
	require.NoError(t, err)
	var built []string
	for _, example := range examples {
		source := filepath.Join("../../../examples", example.Name())
		if files, _ := filepath.Glob(source + "/*.go"); len(files) == 0 {
			continue
		}
		built = append(built, example.Name())
		t.Run(example.Name(), func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
			renameModule(t, dir, release.Path+"/examples/"+example.Name(), "example.com/copy")
			if _, err := os.Stat(filepath.Join(dir, "go.mod")); err != nil {
				runIn(t, dir, "go", "mod", "init", "example.com/copy")
			}
			addFermata(t, dir)
			runIn(t, dir, "go", "vet", "./...") // which compiles the tests too
		})
	}
	assert.Subset(t, built, []string{"bias", "indexer", "ledger"})
}

// renameModule replaces an import path in the files under dir, as whoever copies them would.
func renameModule(t *testing.T, dir, from, to string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(strings.ReplaceAll(string(text), from, to)), 0o600)
	}))
}
