package recording

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/public"
	"github.com/fermata-go/fermata/internal/event/settings"
	"github.com/fermata-go/fermata/internal/wake"
)

// maxTemporary bounds the temporary settings that are in force at once.
const maxTemporary = 64

// A temporary is settings that are in force for a limited time.
type temporary struct {
	settings settings.Settings
	until    time.Time
	timer    *time.Timer
}

var errClosed = errors.New("recording: the recorder is closed")

// Settings returns what is being recorded.
func (r *Recorder) Settings() events.Settings {
	r.mu.Lock()
	defer r.mu.Unlock()
	return public.Settings(r.inForce)
}

// SettingsUntil returns when the last temporary settings end, or the zero time if there are none.
func (r *Recorder) SettingsUntil() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.temporaryUntil()
}

// temporaryUntil needs r.mu.
func (r *Recorder) temporaryUntil() (until time.Time) {
	for _, t := range r.temporaries {
		if t.until.After(until) {
			until = t.until
		}
	}
	return until
}

// SetSettings changes what is recorded, from the next event that ends, and ends any temporary
// settings. It refuses settings that would record nothing, unless they say so with "*:off", and
// any after Close. Each change is recorded, as a recorder.settings event.
func (r *Recorder) SetSettings(s events.Settings) error {
	return r.changeSettings(public.Rules(s), func() error {
		r.endTemporaries()
		r.lasting = public.Rules(s)
		r.applySettings(catalog.SettingsSet)
		return nil
	})
}

// SetSettingsFor is SetSettings for a limited time. Temporary settings that overlap are all in
// force, each for its own time, with a later one's rules after an earlier one's. When the last ends,
// the recorder goes back to what Start or SetSettings gave it.
func (r *Recorder) SetSettingsFor(s events.Settings, d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("recording: SetSettingsFor(%q, %v): the time must be positive", s, d)
	}
	return r.changeSettings(public.Rules(s), func() error {
		if len(r.temporaries) == maxTemporary {
			return fmt.Errorf("recording: %d temporary settings are in force already; settings with no time limit end them all", maxTemporary)
		}
		t := &temporary{settings: public.Rules(s), until: time.Now().Add(d)}
		t.timer = time.AfterFunc(d, func() { r.expire(t) })
		r.temporaries = append(r.temporaries, t)
		r.applySettings(catalog.SettingsTemporary)
		return nil
	})
}

// changeSettings calls change with r.mu, if s may be applied.
func (r *Recorder) changeSettings(s settings.Settings, change func() error) error {
	if err := s.CheckNotSilent(); err != nil {
		return fmt.Errorf("recording: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if wake.Closed(r.closing) {
		return errClosed
	}
	return change()
}

func (r *Recorder) expire(t *temporary) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.temporaries, t); i >= 0 {
		r.temporaries = slices.Delete(r.temporaries, i, i+1)
		r.applySettings(catalog.SettingsExpired)
	}
}

// endTemporaries needs r.mu.
func (r *Recorder) endTemporaries() {
	for _, t := range r.temporaries {
		t.timer.Stop()
	}
	r.temporaries = nil
}

// applySettings puts the lasting or the temporary settings in force, and records that. It needs r.mu.
func (r *Recorder) applySettings(reason string) {
	next := r.lasting
	if len(r.temporaries) > 0 {
		next = settings.Settings{}
		for _, t := range r.temporaries {
			next = next.Then(t.settings)
		}
	}
	change := catalog.SettingsFields{Settings: next.String(), Previous: r.inForce.String(), Reason: reason}
	if change.Settings == change.Previous {
		return
	}
	r.describe(next)
	catalog.Settings.EmitTo(r.ring, change)
	r.ring.Select(next.Select)
}

// describe makes dumps say that s is in force. It needs r.mu.
func (r *Recorder) describe(s settings.Settings) {
	r.inForce, r.info.Settings, r.info.Thresholds = s, s.String(), catalog.Thresholds(s.Select)
}
