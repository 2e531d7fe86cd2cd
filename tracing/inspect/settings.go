package inspect

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/public"
	"github.com/fermata-go/fermata/internal/event/settings"
)

const maxBody = 64 << 10

// settings returns what is being recorded, and until when if not for good.
func (h *handler) settings() (text string, until time.Time) {
	return h.recorder.Settings().String(), h.recorder.SettingsUntil()
}

// writeSettings answers in the settings' own language, so that the answer can be sent back.
func (h *handler) writeSettings(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	current := public.Rules(h.recorder.Settings())
	fmt.Fprintln(w, current)
	if until := h.recorder.SettingsUntil(); !until.IsZero() {
		fmt.Fprintln(w, "# until", until.UTC().Format(time.RFC3339))
	}
	if !current.Select(catalog.Begin.Name, event.Setting{}).On {
		fmt.Fprintln(w, `# no stops are recorded; to add to the usual settings, begin with "default,"`)
	}
}

func (h *handler) changeSettings(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(clientTime)) // not every server can
	wanted, length, err := readChange(w, r)
	if err == nil {
		err = h.apply(wanted, length)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "settings are at most 64 KiB", http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else {
		h.writeSettings(w)
	}
}

func readChange(w http.ResponseWriter, r *http.Request) (wanted events.Settings, length time.Duration, err error) {
	if text := strings.TrimSpace(r.URL.Query().Get("for")); text != "" {
		length, err = settings.ParseDuration(strings.ToLower(text))
		if err != nil || length == 0 {
			return wanted, 0, fmt.Errorf("for needs a duration such as 5m, not %.40q", text)
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return wanted, 0, err
	}
	wanted, err = events.ParseSettings(string(body))
	if err == nil && wanted.String() == "" {
		err = errors.New("the settings are empty; to record nothing, send *:off")
	}
	return wanted, length, err
}

// apply sets what is recorded, for length if that is not zero.
func (h *handler) apply(wanted events.Settings, length time.Duration) error {
	if err := public.Rules(wanted).CheckNew(public.Rules(h.recorder.Settings())); err != nil {
		return err
	}
	if length == 0 {
		return h.recorder.SetSettings(wanted)
	}
	return h.recorder.SetSettingsFor(wanted, length)
}
