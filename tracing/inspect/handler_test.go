package inspect_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing/inspect"
)

const secret = "the-token-of-these-tests"

func TestMain(m *testing.M) {
	os.Setenv("FERMATA_TOKEN", secret)
	testutil.Main(m)
}

var bg = context.Background()

func newRecorder(t *testing.T) *recording.Recorder {
	rec, err := recording.Start(recording.WithSettings(testutil.Settings(t, "safepoint.*")))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rec.Close(bg)) })
	return rec
}

// request makes one from this machine, with the token. Each change is "Header: value".
func request(method, name, body string, changes ...string) *http.Request {
	r := httptest.NewRequestWithContext(bg, method, "http://localhost:8080/any/prefix/"+name, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:4711"
	r.Header.Set("Authorization", "Bearer "+secret)
	for _, change := range changes {
		key, value, _ := strings.Cut(change, ": ")
		r.Header.Set(key, value)
	}
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestBadRequestsChangeNothing(t *testing.T) {
	rec := newRecorder(t)
	h := inspect.Handler(rec)
	for want, r := range map[string]*http.Request{
		`the nearest is "stack"`:    request("POST", "settings", "a:stak"),
		`the nearest is "profile"`:  request("POST", "settings", "profle"),
		`the nearest is "task.run"`: request("POST", "settings?for=1m", "default, task.runn"),
		"turns no event on":         request("POST", "settings", "task.*:off"),
		"settings are empty":        request("POST", "settings", " # nothing\n"),
		"at most 64 KiB":            request("POST", "settings", strings.Repeat("a,", 40_000)),
		"for needs a duration":      request("POST", "settings?for=soon", "*"),
		"and the rest GET":          request("DELETE", "recording", ""),
	} {
		w := serve(h, r)
		assert.GreaterOrEqual(t, w.Code, 400)
		assert.Contains(t, w.Body.String(), want)
	}
	assert.Equal(t, "safepoint.*", rec.Settings().String())
	assert.Equal(t, http.StatusNotFound, serve(inspect.Handler(nil), request("GET", "recording", "")).Code)
	assert.Equal(t, http.StatusOK, serve(inspect.Handler(nil), request("GET", "status", "")).Code)
}

func TestSettingsForALimitedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t)
		h := inspect.Handler(rec)
		post := func(query, body string) string {
			return serve(h, request("POST", "settings"+query, body)).Body.String()
		}
		after := func(d time.Duration) string {
			time.Sleep(d)
			synctest.Wait()
			return rec.Settings().String()
		}
		assert.Equal(t, "task.run\n# until 2000-01-01T00:00:10Z\n# no stops are recorded; to add to the usual settings, begin with \"default,\"\n", post("?for=10s", "Task.Run"))
		serve(inspect.Handler(rec), request("POST", "settings?for=20+S", "task.*")) // the change is the recorder's, and not a handler's
		assert.Equal(t, "task.*", after(15*time.Second))
		assert.Equal(t, "safepoint.*", after(5*time.Second))

		post("?for=10s", "task.*")
		post("", "vm.*")
		assert.Equal(t, "vm.*", after(time.Minute))

		post("?for=10s", "task.*")
		require.NoError(t, rec.SetSettings(testutil.Settings(t, "worker.*, defined.later")))
		assert.Equal(t, "worker.*, defined.later", after(time.Minute))
		post("", "default, defined.later")
		assert.Equal(t, "default, defined.later", after(0), "the program's own patterns can be sent back")
	})
}

func TestItAnswersDuringAStallAndAPause(t *testing.T) {
	h, s := inspect.Handler(newRecorder(t)), safepoint.New()
	status := func() (status stats.Status) {
		require.NoError(t, json.Unmarshal(serve(h, request("GET", "status", "")).Body.Bytes(), &status))
		return status
	}
	late := s.Register("<late>")
	require.NoError(t, late.Enter(bg))
	var wg sync.WaitGroup
	wg.Go(func() {
		assert.NoError(t, s.StopTheWorld(testutil.Within(t, time.Minute), "checkpoint", func(context.Context) error {
			assert.Equal(t, "running, with the world stopped", status().Operations[0].Phase)
			assert.Contains(t, serve(h, request("GET", "report", "")).Body.String(), "<!doctype html>")
			for _, err := range recording.Read(serve(h, request("GET", "recording", "")).Body) {
				assert.NoError(t, err)
			}
			return nil
		}))
	})
	testutil.Until(t, "the stop backs off", func() bool {
		operations := status().Operations
		return len(operations) == 1 && strings.HasPrefix(operations[0].Phase, "backing off")
	})
	now := status()
	assert.Contains(t, now.Operations[0].WaitingFor[0], `"<late>"`)
	assert.Equal(t, stats.Worker{ID: now.Workers[0].ID, Name: "<late>", State: "runnable"}, now.Workers[0])
	late.Close()
	wg.Wait()
	assert.Equal(t, "<late>", status().Stops[0].Straggler)
	assert.Empty(t, status().Operations)
	assert.Empty(t, s.Workers())
}

// A stuckClient takes nothing until it is told to.
type stuckClient struct {
	*httptest.ResponseRecorder
	writing, proceed chan struct{}
}

func (c stuckClient) Write(b []byte) (int, error) {
	c.writing <- struct{}{}
	<-c.proceed
	return len(b), nil
}

func TestDumpsAreBounded(t *testing.T) {
	h := inspect.Handler(newRecorder(t))
	writing, proceed := make(chan struct{}, 2), make(chan struct{})
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			h.ServeHTTP(stuckClient{httptest.NewRecorder(), writing, proceed}, request("GET", "recording", ""))
		})
		<-writing
	}
	assert.Equal(t, http.StatusTooManyRequests, serve(h, request("GET", "report", "")).Code)
	assert.Equal(t, http.StatusOK, serve(h, request("GET", "status", "")).Code)
	close(proceed)
	wg.Wait()
	assert.Equal(t, http.StatusOK, serve(h, request("GET", "recording", "")).Code)
}
