package buildtest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../../docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, "../../../README.md", "../../../CHANGELOG.md", "../../../examples/collector/README.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = string(text)
	}
	return texts
}

func TestSnippetsCompile(t *testing.T) {
	names, err := filepath.Abs("testdata/snippets/names.go")
	require.NoError(t, err)
	source, err := os.ReadFile(names)
	require.NoError(t, err)
	snippets := 0
	for path, text := range pages(t) {
		for _, at := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			if code := text[at[2]:at[3]]; !strings.HasPrefix(code, "package ") { // internal/test/e2e runs the README's program
				line := 1 + strings.Count(text[:at[2]], "\n")
				source = fmt.Appendf(source, "func _() (err error) { {\n//line %s:%d\n%s}\nreturn\n}\n", filepath.Base(path), line, code)
				snippets++
			}
		}
	}
	require.Greater(t, snippets, 10)
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Overlay: map[string][]byte{names: source}}, "./testdata/snippets")
	require.NoError(t, err)
	for _, err := range loaded[0].Errors {
		if err.Kind != packages.ListError { // which repeats the others
			assert.Contains(t, err.Error(), "declared and not used")
		}
	}
	assert.NotNil(t, loaded[0].Types.Scope().Lookup("query"), "nothing was checked")
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([\w./]+)(#[\w-]+)?\)`).FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), link[1]))
			assert.NoError(t, err, "in %s", path)
		}
	}
}

func TestTheTestsThatPromisesNameExist(t *testing.T) {
	var sources strings.Builder
	require.NoError(t, filepath.WalkDir("../../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		sources.Write(text)
		return err
	}))
	names := regexp.MustCompile(`(Test|Fuzz)[A-Z]\w+`).FindAllString(pages(t)["../../../docs/reliability.md"], -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.True(t, strings.Contains(sources.String(), "func "+name+"("), name)
	}
}
