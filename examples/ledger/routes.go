package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/fermata-go/fermata/safepoint"
)

const maxBody = 1 << 10

// status is as of the last checkpoint that was saved.
type status struct {
	progress
	Accounts int `json:"accounts"`
}

// routes traces each handler by itself, so that what else is mounted on the mux is not traced.
func (l *ledger) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"POST /transfer":     l.postTransfer,
		"GET /accounts/{id}": l.getAccount,
		"POST /checkpoint":   l.postCheckpoint,
		"GET /status":        l.getStatus,
	} {
		mux.Handle(pattern, otelhttp.NewHandler(handler, pattern))
	}
	return mux
}

// postTransfer does its I/O outside the worker, where a slow client delays no stop. It is
// short, so it takes no run slot. The request's context is what puts a pause in its trace.
func (l *ledger) postTransfer(w http.ResponseWriter, r *http.Request) {
	var t transfer
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&t); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	err := l.rt.Synchronizer.Run(r.Context(), "transfer", func(*safepoint.Worker) error { return l.book.move(t) })
	reply(w, t, err)
}

func (l *ledger) getAccount(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil {
		http.Error(w, errNoAccount.Error(), http.StatusNotFound)
		return
	}
	var a account
	err = l.rt.Synchronizer.Run(r.Context(), "statement", func(*safepoint.Worker) (err error) {
		a, err = l.book.statement(id)
		return err
	})
	reply(w, a, err)
}

func (l *ledger) postCheckpoint(w http.ResponseWriter, r *http.Request) {
	p, err := l.checkpoint(r.Context())
	reply(w, status{p, len(l.book.accounts)}, err)
}

func (l *ledger) getStatus(w http.ResponseWriter, _ *http.Request) {
	reply(w, status{*l.saved.Load(), len(l.book.accounts)}, nil)
}

func reply[T transfer | account | status](w http.ResponseWriter, body T, err error) {
	if err != nil {
		http.Error(w, err.Error(), statusCode(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

func statusCode(err error) int {
	var stall *safepoint.StallError
	switch {
	case errors.Is(err, errNoAccount):
		return http.StatusNotFound
	case errors.Is(err, errInvalid):
		return http.StatusBadRequest
	case errors.Is(err, errFunds):
		return http.StatusConflict
	case errors.As(err, &stall):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
