//go:build unix

package token

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
)

// useTempDir returns the path that the token's file will have.
func useTempDir(t *testing.T) string {
	t.Setenv(Variable, "")
	t.Setenv(DirVariable, t.TempDir())
	return files(currentUser())[0]
}

func load(t *testing.T) Token {
	token, err := Source()()
	require.NoError(t, err)
	return token
}

func TestTheVariable(t *testing.T) {
	path := useTempDir(t)
	t.Setenv(Variable, " 0123456789abcdef\r\n")
	assert.True(t, load(t).Matches("0123456789abcdef\n"))
	assert.False(t, load(t).Matches("0123456789abcde"))

	t.Setenv(Variable, "   0123456789abcde   ")
	_, err := Source()()
	require.ErrorContains(t, err, "FERMATA_TOKEN is too short")
	assert.NotContains(t, err.Error(), "0123")
	assert.NoFileExists(t, path)

	t.Setenv(Variable, " \n")
	assert.Equal(t, path, load(t).File)
	assert.False(t, load(t).Matches(""))
	assert.False(t, Token{}.Matches(""))
}

func TestServicesThatStartAtOnceShareOnePrivateFile(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		path := useTempDir(t)
		var previous Token
		for range 10 {
			tokens := make([]Token, 8)
			var wg sync.WaitGroup
			for i := range tokens {
				wg.Go(func() { tokens[i], _ = Source()() })
			}
			wg.Wait()
			found, err := FromFile(path)
			require.NoError(t, err)
			for _, token := range tokens {
				assert.Equal(t, found, token)
			}
			assert.NotEqual(t, previous, found)
			previous = found
			for name, mode := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): os.ModeDir | 0o700} {
				info, err := os.Lstat(name)
				require.NoError(t, err)
				assert.Equal(t, mode, info.Mode())
			}
			require.NoError(t, os.Remove(path))
			require.NoError(t, os.Remove(filepath.Dir(path)), "another file was left")
		}
	})
}

func TestAFileThatIsNotPrivateIsNotUsed(t *testing.T) {
	replaceWithLink := func(path string) error {
		require.NoError(t, os.Rename(path, path+".moved"))
		return os.Symlink(path+".moved", path)
	}
	for name, spoil := range map[string]func(path string) error{
		"readable file":    func(path string) error { return os.Chmod(path, 0o640) },
		"writable dir":     func(path string) error { return os.Chmod(filepath.Dir(path), 0o702) },
		"linked file":      replaceWithLink,
		"linked dir":       func(path string) error { return replaceWithLink(filepath.Dir(path)) },
		"blank file":       func(path string) error { return os.WriteFile(path, []byte(strings.Repeat(" ", 40)), 0o600) },
		"pipe":             func(path string) error { _ = os.Remove(path); return syscall.Mkfifo(path, 0o600) },
		"another's file":   func(path string) error { return os.Chown(path, currentUser()+1, -1) },
		"another's dir":    func(path string) error { return os.Chown(filepath.Dir(path), currentUser()+1, -1) },
		"nowhere to write": func(path string) error { return os.RemoveAll(filepath.Dir(filepath.Dir(path))) },
	} {
		t.Run(name, func(t *testing.T) {
			if strings.HasPrefix(name, "another's") && currentUser() != 0 {
				t.Skip("only root can give a file away")
			}
			path := useTempDir(t)
			load(t)
			require.NoError(t, spoil(path))
			_, err := Source()()
			assert.ErrorContains(t, err, "set FERMATA_TOKEN")
			_, err = FromFile(path)
			assert.Error(t, err)

			next := useTempDir(t)
			token, err := readOrCreateFirst([]string{path, next})
			require.NoError(t, err)
			assert.Equal(t, next, token.File)
		})
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	path, target := useTempDir(t), t.TempDir()
	require.NoError(t, os.Symlink(target, filepath.Dir(path)))
	assert.ErrorContains(t, create(path), "is a link")
	assert.NoError(t, os.Remove(target), "it is not empty")
}

func TestAServiceCannotNameAnyOtherFile(t *testing.T) {
	path := useTempDir(t)
	load(t)
	other := filepath.Join(filepath.Dir(path), "key")
	require.NoError(t, os.Link(path, other))
	_, err := FromFile(other)
	assert.ErrorContains(t, err, "not a usual place")
	useTempDir(t)
	_, err = FromFile(path)
	assert.ErrorContains(t, err, "not a usual place")
}

func TestTheUsualPlacesDependOnNoVariable(t *testing.T) {
	t.Setenv(DirVariable, "")
	before := files(7)
	for _, name := range []string{"HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME"} {
		t.Setenv(name, "/elsewhere")
	}
	assert.Equal(t, before, files(7))
	assert.Contains(t, before, "/tmp/fermata-7/token")
}
