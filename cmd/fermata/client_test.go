package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/internal/token"
	"github.com/fermata-go/fermata/tracing/inspect"
)

// useTokenFile makes services and the command use a token's file in a temporary directory.
func useTokenFile(t *testing.T) (path string) {
	t.Setenv(token.Variable, "")
	t.Setenv(authorizationVariable, "")
	t.Setenv(token.DirVariable, t.TempDir())
	return must(token.Source()()).File
}

func startServer(t *testing.T, h http.Handler) (url string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func startPage(t *testing.T) (url string) {
	rec := must(recording.Start())
	t.Cleanup(func() { assert.NoError(t, rec.Close(testutil.Within(t, time.Minute))) })
	return startServer(t, inspect.Handler(rec))
}

func TestAnotherServerGetsNothingThatItCanUse(t *testing.T) {
	path := useTokenFile(t)
	page := startPage(t)
	var seen testutil.Buffer
	headers := make(chan http.Header, 2)
	other := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = seen.Write(must(httputil.DumpRequest(r, true)))
		headers <- r.Header
		w.Header().Set(token.ChallengeHeader, "its own")
		w.Header().Set(token.FileHeader, path)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	secret := strings.TrimSpace(string(contents(t, path)))
	for _, variable := range []string{"", secret} {
		t.Setenv(token.Variable, variable)
		o := fermataWith(t, nil, "settings", other)
		assert.Contains(t, o.stderr, "not authorized")
		assert.NotContains(t, seen.String()+o.stderr, secret)
		<-headers
		again := must(http.NewRequest(http.MethodGet, page+"/settings", nil))
		again.Header = <-headers
		require.NotEmpty(t, again.Header.Get(token.SignatureHeader))
		response, err := http.DefaultClient.Do(again)
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, http.StatusUnauthorized, response.StatusCode)
	}
	redirect := startServer(t, http.RedirectHandler(other, http.StatusTemporaryRedirect))
	assert.Contains(t, fermataWith(t, nil, "settings", redirect).stderr, "307")
	assert.Empty(t, headers)
}

func TestAMissingOrWrongTokenSaysWhatToDo(t *testing.T) {
	useTokenFile(t)
	withFile := startPage(t)
	t.Setenv(token.Variable, "0123456789abcdef\n")
	withVariable := startPage(t)
	for variable, want := range map[string]string{
		" 0123456789abcdef\r\n": "",
		"":                      "set FERMATA_TOKEN to the value that the service was started with",
		"0123":                  "FERMATA_TOKEN is too short",
		"0123456789abcdeF":      "FERMATA_TOKEN is not this service's token",
	} {
		t.Setenv(token.Variable, variable)
		o := fermataWith(t, nil, "settings", withVariable)
		assert.Equal(t, want == "", o.status == 0, o.stderr)
		assert.Contains(t, o.stderr, want)
		assert.NotContains(t, o.stderr, "0123456789")
	}
	useTokenFile(t) // as on another machine
	assert.Contains(t, fermataWith(t, nil, "settings", withFile).stderr, "run this on the service's machine")
}

func TestListenerOwners(t *testing.T) {
	const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 1 1
   1: 0100007F:1F90 0100007F:8B25 01 00000000:00000000 00:00000000 00000000    33        0 2 1
   2: 00001F90:0050 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 3 1
   3: 00000000000000000000000001000000:1F90 00000000000000000000000000000000:0000 0A 00000000:00000000 00:00000000 00000000  1001 0 4 1
`
	assert.Equal(t, []string{"1000", "1001"}, listenerOwners(table, 8080))
	assert.Equal(t, []string{"0"}, listenerOwners(table, 80))
	assert.Empty(t, listenerOwners(table, 81))
}

func TestOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the browser here is a shell script")
	}
	secret := strings.TrimSpace(string(contents(t, useTokenFile(t))))
	page := startPage(t)
	const ticket = `#ticket=[\w.]+\n`
	for address, want := range map[string]string{page: "/", page + "/a": "/a/", page + "/a/report?b#c": "/a/", strings.Replace(page, "//", "//me:pw@", 1): "/"} {
		assert.Regexp(t, "^"+page+want+ticket+"$", fermata(t, "open", "--print", address))
	}

	dir := t.TempDir()
	browser, saved := filepath.Join(dir, "browser"), filepath.Join(dir, "saved")
	require.NoError(t, os.WriteFile(browser, fmt.Appendf(nil, "#!/bin/sh\necho \"$@\" $FERMATA_TOKEN > %q\n", saved), 0o700))
	t.Setenv(token.Variable, secret)
	for variable, before := range map[string]string{browser: "", browser + " --new": "--new ", "no-such-browser:" + browser + " --app=%s": "--app="} {
		t.Setenv("BROWSER", variable)
		assert.Empty(t, fermata(t, "open", page))
		testutil.Until(t, "the browser has run", func() bool { text, _ := os.ReadFile(saved); return len(text) > 0 })
		assert.Regexp(t, "^"+before+page+"/"+ticket, string(contents(t, saved)))
		assert.NotContains(t, string(contents(t, saved)), secret)
		require.NoError(t, os.Remove(saved))
	}
	t.Setenv("BROWSER", "no-such-browser")
	o := fermataWith(t, nil, "open", page)
	assert.Contains(t, o.stderr, "no browser started")
	assert.Regexp(t, ticket, o.stdout)
}
