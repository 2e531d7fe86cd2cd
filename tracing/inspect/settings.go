package inspect

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/builtin"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/settings"
)

const maxBody = 64 << 10

// A loan is settings that are in force for a limited time.
type loan struct {
	sync.Mutex
	until  time.Time // zero if there is none
	lent   string
	before events.Settings
	timer  *time.Timer
}

// settings returns what is being recorded, and until when if not for good.
func (h *handler) settings() (text string, until time.Time) {
	h.loan.Lock()
	defer h.loan.Unlock()
	if text = h.recorder.Settings().String(); text == h.loan.lent {
		until = h.loan.until
	}
	return text, until
}

// writeSettings answers in the settings' own language, so that the answer can be sent back.
func (h *handler) writeSettings(w http.ResponseWriter, unmatched error) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	text, until := h.settings()
	fmt.Fprintln(w, text)
	if !until.IsZero() {
		fmt.Fprintln(w, "# until", until.UTC().Format(time.RFC3339))
	}
	if wanted := settings.Settings(h.recorder.Settings()); !wanted.Select(builtin.Begin.Name, event.Setting{}).On {
		fmt.Fprintln(w, `# no stops are recorded; to add to the usual settings, begin with "default,"`)
	}
	if unmatched != nil {
		fmt.Fprintln(w, "#", strings.ReplaceAll(unmatched.Error(), "\n", "\n# "))
	}
}

func (h *handler) changeSettings(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(clientTime)) // not every server can
	wanted, length, err := readChange(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "settings are at most 64 KiB", http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else {
		h.apply(wanted, length)
		h.writeSettings(w, wanted.Check())
	}
}

func readChange(w http.ResponseWriter, r *http.Request) (wanted events.Settings, length time.Duration, err error) {
	if text := strings.TrimSpace(r.URL.Query().Get("for")); text != "" {
		if length, err = settings.ParseDuration(strings.ToLower(text)); err != nil || length == 0 {
			return wanted, 0, fmt.Errorf("for needs a duration such as 5m, not %.40q", text)
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return wanted, 0, err
	}
	if wanted, err = events.ParseSettings(string(body)); err == nil && wanted.String() == "" {
		err = errors.New("the settings are empty; to record nothing, send *:off")
	}
	return wanted, length, err
}

// apply sets what is recorded, for length if that is not zero. One loan on top of another
// ends where the first began, and none undoes what the host has set meanwhile.
func (h *handler) apply(wanted events.Settings, length time.Duration) {
	l := &h.loan
	l.Lock()
	defer l.Unlock()
	if current := h.recorder.Settings(); l.until.IsZero() || current.String() != l.lent {
		l.before = current
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	h.recorder.SetSettings(wanted)
	if l.until, l.timer = (time.Time{}), nil; length == 0 {
		return
	}
	until := time.Now().Add(length)
	l.until, l.lent = until, wanted.String()
	l.timer = time.AfterFunc(length, func() {
		l.Lock()
		defer l.Unlock()
		if !l.until.Equal(until) {
			return
		}
		if l.until = (time.Time{}); h.recorder.Settings().String() == l.lent {
			h.recorder.SetSettings(l.before)
		}
	})
}
