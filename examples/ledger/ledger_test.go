package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/safepoint"
)

func testLedger(t *testing.T, args ...string) *ledger {
	t.Helper()
	c, err := parseConfig(append([]string{"-data", t.TempDir(), "-accounts", "4"}, args...), io.Discard)
	require.NoError(t, err)
	l, err := openLedger(c)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, within(time.Minute, l.rt.Close)) })
	return l
}

func ask(l *ledger, method, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	l.routes().ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	return w
}

func TestOnlyAValidTransferMovesMoney(t *testing.T) {
	l := testLedger(t)
	for body, want := range map[string]int{
		`{"from":0,"to":1,"amount":30}`:   http.StatusOK,
		`{"from":0,"to":1,"amount":1001}`: http.StatusConflict,
		`{"from":0,"to":4,"amount":1}`:    http.StatusNotFound,
		`{"from":-1,"to":1,"amount":1}`:   http.StatusNotFound,
		`{"from":0,"to":0,"amount":1}`:    http.StatusBadRequest,
		`{"from":0,"to":1,"amount":-5}`:   http.StatusBadRequest,
		`{"form":2,"to":1,"amount":5}`:    http.StatusBadRequest,
		`{`:                               http.StatusBadRequest,
	} {
		assert.Equal(t, want, ask(l, "POST", "/transfer", body).Code, body)
	}
	assert.JSONEq(t, `{"balance":970,"history":[{"other":1,"amount":-30}]}`, ask(l, "GET", "/accounts/0", "").Body.String())
	assert.Equal(t, http.StatusNotFound, ask(l, "GET", "/accounts/4", "").Code)
	assert.Equal(t, http.StatusNotFound, ask(l, "GET", "/accounts/mine", "").Code)
	assert.JSONEq(t, `{"checkpoint":1,"transfers":1,"accounts":4}`, ask(l, "POST", "/checkpoint", "").Body.String())
	s, err := restore(l.path, 4)
	require.NoError(t, err)
	assert.Equal(t, []int64{970, 1030, 1000, 1000}, s.Balances)
}

func TestAWrongSumLeavesTheLastCheckpoint(t *testing.T) {
	l := testLedger(t)
	good, err := l.checkpoint(t.Context())
	require.NoError(t, err)
	l.book.accounts[2].Balance++
	_, err = l.checkpoint(t.Context())
	require.ErrorContains(t, err, "sum to 4001, not 4000")
	s, err := restore(l.path, 4)
	require.NoError(t, err)
	assert.Equal(t, good, s.progress)
}

func TestACheckpointGoesThroughALink(t *testing.T) {
	l := testLedger(t)
	require.NoError(t, os.Symlink("elsewhere", l.path))
	for range 2 { // the link dangles the first time
		saved, err := l.checkpoint(t.Context())
		require.NoError(t, err)
		s, err := restore(filepath.Join(filepath.Dir(l.path), "elsewhere"), 4)
		require.NoError(t, err)
		assert.Equal(t, saved, s.progress)
	}
}

func TestADamagedCheckpointIsAnError(t *testing.T) {
	l := testLedger(t)
	_, err := l.checkpoint(t.Context())
	require.NoError(t, err)
	_, err = restore(l.path, 5)
	require.ErrorContains(t, err, "has 4 accounts, but -accounts is 5")

	whole, err := os.ReadFile(l.path)
	require.NoError(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	damaged := [][]byte{flipped, append(slices.Clone(whole), "more"...)}
	for n := range whole {
		damaged = append(damaged, whole[:n])
	}
	for _, file := range damaged {
		require.NoError(t, os.WriteFile(l.path, file, 0o600))
		_, err = restore(l.path, 4)
		require.ErrorContains(t, err, l.path+" is damaged", "%x", file)
	}
	require.NoError(t, snapshot{Balances: []int64{1, 2, 3, 4}}.save(l.path))
	_, err = restore(l.path, 4)
	require.ErrorContains(t, err, "sum to 10")
}

func TestCompactionKeepsTheBalanceAndTheLatestHistory(t *testing.T) {
	l := testLedger(t)
	require.NoError(t, l.rt.Run(t.Context(), "test", func(w *safepoint.Worker) error {
		for amount := range int64(20) {
			assert.NoError(t, l.book.move(transfer{0, 1, amount + 1}))
		}
		l.book.compact(w, 0)
		return nil
	}))
	got := l.book.accounts[1]
	assert.EqualValues(t, 1210, got.Balance)
	require.Len(t, got.History, keptEntries)
	assert.Equal(t, entry{0, 20}, got.History[keptEntries-1])
}

func TestAStragglingCompactorIsNamed(t *testing.T) {
	l := testLedger(t, "-checkpoint-timeout", "50ms")
	inside := make(chan struct{})
	task, err := l.rt.Go(t.Context(), "compactor", func(w *safepoint.Worker) error {
		close(inside)
		l.book.compact(w, time.Hour)
		return nil
	})
	require.NoError(t, err)
	defer task.Cancel(nil)
	<-inside
	answer := ask(l, "POST", "/checkpoint", "")
	assert.Equal(t, http.StatusServiceUnavailable, answer.Code)
	assert.Contains(t, answer.Body.String(), `"compactor"`)
	assert.NoFileExists(t, l.path)
}
