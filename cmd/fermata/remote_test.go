package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/internal/token"
	"github.com/fermata-go/fermata/tracing/inspect"
)

func TestCommandsTakeALivePage(t *testing.T) {
	useTokenFile(t)
	rec := must(recording.Start(recording.WithSettings(testutil.Settings(t, "test.tick"))))
	defer rec.Close(t.Context())
	ticked.Begin().End(t.Context(), struct{ N int }{})
	mux := http.NewServeMux()
	mux.Handle("/debug/fermata/", inspect.Handler(rec))
	mux.Handle("/bare/", inspect.Handler(nil))
	mux.HandleFunc("/app/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("hello")) })
	t.Setenv(token.Variable, "a token that the command lacks")
	mux.Handle("/own/", inspect.Handler(rec, inspect.WithAuthorization(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer token" })))
	t.Setenv(token.Variable, "")
	server := httptest.NewServer(mux)
	defer server.Close()
	page := server.URL + "/debug/fermata"

	for _, url := range []string{page, page + "/", page + "/recording", " " + page + "/#timeline"} {
		assert.Contains(t, fermata(t, "summary", url), "1 events")
	}
	assert.Contains(t, fermata(t, "report", page), "<!doctype html>")
	path := filepath.Join(t.TempDir(), "saved.fermata")
	assert.Contains(t, fermata(t, "dump", "-o", path, page), "saved 1 events")
	assert.Contains(t, fermata(t, "print", path), "test.tick")

	assert.Regexp(t, `^test.tick\n# no stops are recorded.*\n$`, fermata(t, "settings", page))
	assert.Contains(t, fermata(t, "settings", "--for", "1h", page, "Default, task.*:off"), "default, task.*:off\n# until ")
	assert.Equal(t, "safe*\n", fermataWith(t, []byte("# ours\r\nsafe*\r\n"), "settings", page, "-").stdout)
	assert.Equal(t, "safe*", rec.Settings().String())

	assert.Contains(t, fermataWith(t, nil, "settings", page, "a:treshold=1ms").stderr, `the nearest is "threshold"`)
	assert.Contains(t, fermataWith(t, nil, "settings", server.URL+"/app/", "*").stderr, "not on a Fermata live page")
	assert.Contains(t, fermataWith(t, nil, "dump", "localhost:8080").stderr, "give the URL")
	assert.Contains(t, fermataWith(t, nil, "explain", "localhost:8080/debug/fermata/").stderr, "begins with http://")
	assert.Contains(t, fermataWith(t, nil, "dump", server.URL).stderr, "where inspect.Handler is mounted")
	assert.Contains(t, fermataWith(t, nil, "dump", server.URL+"/bare/").stderr, "gave the page no recorder")
	assert.Contains(t, fermataWith(t, nil, "dump", "-o", filepath.Join(path+".d", "a"), page).stderr, "a: ")
	assert.Contains(t, fermataWith(t, nil, "pauses", server.URL+"/own/").stderr, "not authorized")
	t.Setenv(authorizationVariable, "Bearer token")
	assert.Contains(t, fermata(t, "pauses", server.URL+"/own/"), "no stop")
}
