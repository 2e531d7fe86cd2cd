package inspect_test

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/internal/token"
	"github.com/fermata-go/fermata/tracing/inspect"
)

const noToken = "Authorization: "

func TestWhoIsServed(t *testing.T) {
	rec := newRecorder(t)
	plain := inspect.Handler(rec)
	open := inspect.Handler(rec, inspect.WithAuthorization(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer good" }))
	for credential, want := range map[string]int{
		"Bearer " + secret: 200, "bearer   " + secret + " ": 200,
		"": 401, "Bearer": 401, "Bearer ": 401, "Bearer " + secret[1:]: 401, "Bearer " + secret + "x": 401, "Basic " + secret: 401, secret: 401,
	} {
		for _, name := range []string{"", "status", "settings", "recording", "report"} {
			for _, h := range []http.Handler{plain, open} {
				w := serve(h, request("GET", name+"?token="+secret, "", "Authorization: "+credential))
				assert.Equal(t, want, w.Code, "%q for %q", credential, name)
				assert.NotContains(t, w.Body.String(), secret)
			}
		}
	}
	assert.Contains(t, serve(plain, request("POST", "settings", "*:off", noToken)).Body.String(), "fermata open URL")
	assert.Equal(t, 200, serve(open, request("GET", "status", "", "Authorization: Bearer good")).Code)
	assert.Equal(t, 401, serve(open, request("POST", "ticket", "", "Authorization: Bearer good")).Code)
	assert.Equal(t, 401, serve(open, request("POST", "session", "", "Authorization: Bearer good")).Code)

	for _, name := range []string{"status", "settings", "recording", "report", "ticket", "session"} {
		assert.Equal(t, 401, serve(plain, request("GET", name, "", noToken, "Accept: text/html")).Code, name)
		assert.Equal(t, 403, serve(plain, request("GET", name, "", "Sec-Fetch-Site: same-site")).Code, name)
	}
	for _, change := range []string{"Origin: http://other.example", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site"} {
		assert.Equal(t, 403, serve(open, request("POST", "settings", "*", change, "Authorization: Bearer good")).Code, change)
	}
	assert.Equal(t, 200, serve(plain, request("GET", "", "", noToken, "Accept: text/html", "Sec-Fetch-Site: cross-site")).Code, "a link")
	assert.Equal(t, "safepoint.*", rec.Settings().String())
	_, pattern := http.DefaultServeMux.Handler(request("GET", "", ""))
	assert.Empty(t, pattern)
}

func TestWithoutATokenOnlyTheHostAdmits(t *testing.T) {
	t.Setenv(token.DirVariable, t.TempDir()+"/missing")
	for value, want := range map[string]string{"abc": "FERMATA_TOKEN is too short", "": "set FERMATA_TOKEN"} {
		t.Setenv(token.Variable, value)
		log := testutil.CaptureLog(t)
		h := inspect.Handler(nil, inspect.WithAuthorization(func(r *http.Request) bool { return r.Header.Get("User") == "admin" }))
		assert.Contains(t, log.String(), want)
		w := serve(h, request("GET", "status", "", "Authorization: Bearer "+value))
		assert.Equal(t, 403, w.Code)
		assert.Contains(t, w.Body.String(), want)
		assert.Equal(t, 200, serve(h, request("GET", "status", "", "User: admin")).Code)
	}
}

func TestASignatureAllowsOneRequestAtOneService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t)
		h, other := inspect.Handler(rec), inspect.Handler(rec)
		key, _, err := token.FromEnvironment()
		require.NoError(t, err)
		sign := func(address string) []string {
			challenge := serve(h, request("GET", "status", "", noToken)).Header().Get(token.ChallengeHeader)
			signed := token.Request{Challenge: challenge, Address: address, Method: "POST", Name: "settings", Query: url.Values{"a": {"1"}}, Body: "task.*"}
			return []string{noToken, token.ChallengeHeader + ": " + challenge, token.SignatureHeader + ": " + key.SignRequest(signed)}
		}
		send := func(h http.Handler, method, name, body string, headers []string) int {
			local := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8080}
			return serve(h, request(method, name, body, headers...).WithContext(context.WithValue(bg, http.LocalAddrContextKey, local))).Code
		}
		signed, late := sign(""), sign("")
		assert.Equal(t, 401, send(other, "POST", "settings?a=1", "task.*", signed))
		assert.Equal(t, 401, send(h, "POST", "settings?a=1", "*:off", signed))
		assert.Equal(t, 401, send(h, "POST", "settings?a=2", "task.*", signed))
		assert.Equal(t, 401, send(h, "POST", "ticket?a=1", "task.*", signed))
		assert.Equal(t, 401, send(h, "GET", "settings?a=1", "task.*", signed))
		assert.Equal(t, 401, send(h, "POST", "settings?a=1", "task.*", sign("127.0.0.1:8081")))
		assert.Equal(t, "safepoint.*", rec.Settings().String())

		assert.Equal(t, 200, send(h, "POST", "settings?a=1", "task.*", signed))
		assert.Equal(t, "task.*", rec.Settings().String())
		assert.Equal(t, 401, send(h, "POST", "settings?a=1", "task.*", signed), "again")
		assert.Equal(t, 200, send(h, "POST", "settings?a=1", "task.*", sign("127.0.0.1:8080")))
		time.Sleep(61 * time.Second)
		assert.Equal(t, 401, send(h, "POST", "settings?a=1", "task.*", late))
	})
}

func withPass(h http.Handler, method, name, pass string, changes ...string) (code int, body string) {
	w := serve(h, request(method, name, "", append(changes, noToken, "Fermata-Pass: "+pass)...))
	return w.Code, w.Body.String()
}

func TestABrowsersTicketAndSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := inspect.Handler(nil)
		code := func(method, name, pass string, changes ...string) int {
			code, _ := withPass(h, method, name, pass, changes...)
			return code
		}
		newTicket := func() string { return serve(h, request("POST", "ticket", "")).Body.String() }
		ticket, late := newTicket(), newTicket()
		challenge := serve(h, request("GET", "status", "", noToken)).Header().Get(token.ChallengeHeader)
		assert.Equal(t, 401, code("GET", "status", ticket))
		assert.Equal(t, 401, code("GET", "status", challenge))
		assert.Equal(t, 401, code("POST", "session", challenge))

		_, session := withPass(h, "POST", "session", ticket, "Origin: http://the-proxy.example")
		assert.Equal(t, 200, code("GET", "status", session))
		assert.Equal(t, 401, code("POST", "session", ticket), "again")
		assert.Equal(t, 401, code("POST", "session", session), "a session cannot renew itself")
		assert.Equal(t, 401, code("POST", "ticket", session), "a session cannot renew itself")
		assert.Equal(t, 401, code("GET", "status", "9"+session), "a later expiry")
		assert.Equal(t, 403, code("GET", "status", session, "Sec-Fetch-Site: cross-site"))
		elsewhere, _ := withPass(inspect.Handler(nil), "GET", "status", session)
		assert.Equal(t, 401, elsewhere)

		time.Sleep(5*time.Minute + time.Second)
		assert.Equal(t, 401, code("POST", "session", late))
		assert.Equal(t, 200, code("GET", "status", session))
		time.Sleep(12 * time.Hour)
		assert.Equal(t, 401, code("GET", "status", session))
	})
}

func TestATicketAdmitsOneOfManyAtOnce(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		h := inspect.Handler(nil)
		for range 50 {
			ticket := serve(h, request("POST", "ticket", "")).Body.String()
			var admitted atomic.Int32
			var wg sync.WaitGroup
			for range 8 {
				wg.Go(func() {
					if code, _ := withPass(h, "POST", "session", ticket); code == 200 {
						admitted.Add(1)
					}
				})
			}
			wg.Wait()
			require.EqualValues(t, 1, admitted.Load())
		}
	})
}

func TestRemovingTheFileRevokesTheTokenAndItsSessions(t *testing.T) {
	t.Setenv(token.Variable, "")
	t.Setenv(token.DirVariable, t.TempDir())
	h := inspect.Handler(nil)
	path := serve(h, request("GET", "status", "")).Header().Get(token.FileHeader)
	bearer := func() string {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return "Authorization: Bearer " + string(content)
	}
	old := bearer()
	_, session := withPass(h, "POST", "session", serve(h, request("POST", "ticket", "", old)).Body.String())
	code, _ := withPass(h, "GET", "status", session)
	require.Equal(t, 200, code)

	require.NoError(t, os.Remove(path))
	code, _ = withPass(h, "GET", "status", session)
	assert.Equal(t, 401, code)
	assert.Equal(t, 401, serve(h, request("GET", "status", "", old)).Code)
	assert.Equal(t, 200, serve(h, request("GET", "status", "", bearer())).Code)
}
