package inspect

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis/report"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/token"
)

const (
	// maxDumps bounds the dumps and reports in progress, each of which can pin a ring's worth of memory.
	maxDumps = 2
	// clientTime is how long a client may take to send or receive, so that a stuck one holds nothing for ever.
	clientTime = 2 * time.Minute
	// maxListed bounds each list in the status.
	maxListed = 500
)

type handler struct {
	recorder   *recording.Recorder
	authorized func(*http.Request) bool
	token      func() (token.Token, error)
	passes     *passes
	dumps      chan struct{}
}

// An Option configures the handler.
type Option func(*handler)

// WithAuthorization also serves each request that authorized returns true for. Such a request
// needs no token.
func WithAuthorization(authorized func(*http.Request) bool) Option {
	return func(h *handler) { h.authorized = authorized }
}

// Handler returns the live page, to be mounted under any prefix that ends in a slash.
// With a nil recorder it shows only what is happening now.
//
// Requests need the token that the package comment describes. If there can be none, Handler
// logs why, and serves only what [WithAuthorization] allows.
func Handler(recorder *recording.Recorder, options ...Option) http.Handler {
	h := &handler{recorder: recorder, token: token.Source(), passes: newPasses(), dumps: make(chan struct{}, maxDumps)}
	for _, option := range options {
		option(h)
	}
	_, err := h.token() // this makes the file, for clients that read it before they ask
	if err != nil {
		slog.Warn("fermata: the live page accepts no token", "error", err)
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
	name := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]
	needsRecorder := name == "recording" || name == "report" || name == "settings"
	forPage := !needsRecorder && name != "status" && name != "ticket" && name != "session"
	if fromAnotherOrigin(r, forPage) {
		http.Error(w, "the request comes from another origin's page", http.StatusForbidden)
		return
	}
	// A browser can show its credentials only through the page's script. The page holds no data.
	browserLoadsPage := forPage && r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
	if !browserLoadsPage && !h.admit(w, r, name) {
		return
	}
	switch {
	case name == "ticket" && r.Method == http.MethodPost:
		h.givePass(w, ticket)
	case name == "session" && r.Method == http.MethodPost:
		h.givePass(w, session)
	case needsRecorder && h.recorder == nil:
		http.Error(w, "this service gave the page no recorder", http.StatusNotFound)
	case name == "settings" && r.Method == http.MethodPost:
		h.changeSettings(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "only settings, ticket and session take POST, and the rest GET", http.StatusMethodNotAllowed)
	case name == "settings":
		h.writeSettings(w)
	case name == "status":
		h.status(w)
	case needsRecorder:
		h.dump(w, r, name == "report")
	default:
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, report.LivePage()) // a client that has gone needs no telling
	}
}

type status struct {
	stats.Status
	Lost     uint64          `json:"lost"`
	Recorder *recorderStatus `json:"recorder,omitempty"`
}

type recorderStatus struct {
	Settings   string    `json:"settings"`
	Until      time.Time `json:"until,omitzero"`
	Recorded   uint64    `json:"recorded"`
	DiskErrors uint64    `json:"disk_errors"`
}

func (h *handler) status(w http.ResponseWriter) {
	s := status{Status: stats.Read(maxListed), Lost: event.Lost()}
	if h.recorder != nil {
		stats := h.recorder.Stats()
		settings, until := h.settings()
		s.Recorder = &recorderStatus{settings, until, stats.Recorded, stats.DiskErrors}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s)
}

func (h *handler) dump(w http.ResponseWriter, r *http.Request, asReport bool) {
	select {
	case h.dumps <- struct{}{}:
		defer func() { <-h.dumps }()
	default:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "two dumps are already in progress; try again", http.StatusTooManyRequests)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clientTime)) // not every server can
	if !asReport {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="recording.fermata"`)
		_, _ = h.recorder.WriteTo(w) // a reader can tell a recording that was cut
		return
	}
	var file bytes.Buffer
	_, err := h.recorder.WriteTo(&file)
	if err == nil {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = report.Write(r.Context(), w, source.Bytes("the recording", file.Bytes()))
	}
	if err != nil && r.Context().Err() == nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
