//go:build unix

package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// old is longer than an export, so that what is left of it would show.
var old = strings.Repeat("old\n", 10_000)

func exported(t *testing.T) string { return fermata(t, "export", version1) }

func assertHolds(t *testing.T, want, path string) {
	t.Helper()
	got := string(contents(t, path))
	assert.True(t, want == got, "%s has %d bytes, and not the %d wanted", path, len(got), len(want))
}

// assertWritesThrough checks that a failed export to path leaves target as it is, and that a good one fills it.
func assertWritesThrough(t *testing.T, path, target string) {
	t.Helper()
	before, beforeErr := os.ReadFile(target)
	assert.Equal(t, statusFailed, fermataWith(t, nil, "export", "-o", path, "main.go").status)
	if beforeErr == nil {
		assertHolds(t, string(before), target)
	} else {
		assert.NoFileExists(t, target)
	}
	fermata(t, "export", "-o", path, version1)
	assertHolds(t, exported(t), target)
	assert.Equal(t, fs.FileMode(0o600), must(os.Stat(target)).Mode())
	assert.Empty(t, must(filepath.Glob(filepath.Join(filepath.Dir(target), "*.part"))))
}

func TestOutputGoesThroughSymbolicLinks(t *testing.T) {
	// Each is pairs of a link and what it says, all of which lead from out to a/file.
	for name, links := range map[string][][2]string{
		"absolute":                  {{"out", "DIR/a/file"}},
		"relative":                  {{"out", "a/file"}},
		"a chain":                   {{"out", "a/b/next"}, {"a/b/next", "../last"}, {"a/last", "file"}},
		"up from a linked folder":   {{"out", "folder/../file"}, {"folder", "a/b"}},
		"a link in a linked folder": {{"out", "folder/next"}, {"folder", "a/b"}, {"a/b/next", "../file"}},
	} {
		for _, dangling := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " dangling=", dangling), func(t *testing.T) {
				dir := t.TempDir()
				require.NoError(t, os.MkdirAll(dir+"/a/b", 0o700))
				if !dangling {
					require.NoError(t, os.WriteFile(dir+"/a/file", []byte(old), 0o644))
				}
				for _, link := range links {
					require.NoError(t, os.Symlink(strings.Replace(link[1], "DIR", dir, 1), filepath.Join(dir, link[0])))
				}
				assertWritesThrough(t, dir+"/out", dir+"/a/file")
				for _, link := range links {
					assert.Equal(t, fs.ModeSymlink, must(os.Lstat(filepath.Join(dir, link[0]))).Mode().Type())
				}
			})
		}
	}
}

func TestOutputReachesEveryHardLink(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", []byte(old), 0o644))
	require.NoError(t, os.Link(dir+"/file", dir+"/out"))
	assertWritesThrough(t, dir+"/out", dir+"/file")
}

func TestOutputMayHaveTheLongestName(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("n", 255))
	assertWritesThrough(t, path, path)
}

func TestOutputGoesThroughALinkToAPipe(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	require.NoError(t, os.Symlink("pipe", dir+"/out"))
	read := make(chan []byte)
	go func() { read <- must(os.ReadFile(dir + "/pipe")) }()
	fermata(t, "export", "-o", dir+"/out", version1)
	assert.Equal(t, exported(t), string(<-read))
	assert.Equal(t, fs.ModeNamedPipe, must(os.Stat(dir+"/out")).Mode().Type())
}

// linkToDescriptor opens a file that holds old, and returns a link to its descriptor.
func linkToDescriptor(t *testing.T, flag int) (file *os.File, link string) {
	if goruntime.GOOS != "linux" {
		t.Skip("descriptors are links on Linux")
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", []byte(old), 0o600))
	file = must(os.OpenFile(dir+"/file", flag, 0))
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	require.NoError(t, os.Symlink(fmt.Sprint("/proc/self/fd/", file.Fd()), dir+"/out"))
	return file, dir + "/out"
}

func TestOutputReachesAnOpenDescriptor(t *testing.T) {
	for _, removed := range []bool{false, true} {
		file, link := linkToDescriptor(t, os.O_RDWR)
		if removed {
			require.NoError(t, os.Remove(file.Name()))
		}
		assertWritesThrough(t, link, link)
		assert.True(t, exported(t) == string(must(io.ReadAll(file))), "removed=%v", removed)
	}
}

func TestOutputToALinkToStandardOutputAppendsIfThatDoes(t *testing.T) {
	file, link := linkToDescriptor(t, os.O_WRONLY|os.O_APPEND)
	require.Zero(t, run(t.Context(), []string{"export", "-o", link, version1}, nil, file, io.Discard))
	assertHolds(t, old+exported(t), file.Name())
}

func TestALinkThatCannotBeWrittenThroughIsKept(t *testing.T) {
	for target, want := range map[string]string{
		"out": "too many levels of symbolic links", "missing/file": "no such file", ".": "is a directory", "recording": "the recording itself",
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(dir+"/recording", contents(t, version1), 0o600))
		require.NoError(t, os.Symlink(target, dir+"/out"))
		o := fermataWith(t, nil, "export", "-o", dir+"/out", dir+"/recording")
		assert.NotZero(t, o.status)
		assert.Contains(t, o.stderr, want)
		assert.Contains(t, o.stderr, dir+"/out")
		link, _ := os.Readlink(dir + "/out")
		assert.Equal(t, target, link)
	}
}
