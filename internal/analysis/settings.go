package analysis

import (
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/event/settings"
)

// maxChanges bounds the changes of settings that are kept of a recording.
const maxChanges = 1000

// A SettingsChange is a time at which a recorder began to record something else.
type SettingsChange struct {
	Run      string    `json:"run"`
	Time     time.Time `json:"time"`
	Settings string    `json:"settings"`
	Previous string    `json:"previous"`
	Reason   string    `json:"reason"`
}

func addSettingsChange(changes *[]SettingsChange, run string, r event.Record) {
	if len(*changes) < maxChanges {
		f := catalog.Settings.Decode(r)
		*changes = append(*changes, SettingsChange{run, r.Start().UTC(), strings.Clone(f.Settings), strings.Clone(f.Previous), strings.Clone(f.Reason)})
	}
}

// thresholdsAt returns the thresholds of the built-in events that were on at a time of a run.
func thresholdsAt(t time.Time, run format.Info, changes []SettingsChange) map[string]time.Duration {
	var next *SettingsChange
	for i, c := range changes {
		if c.Time.After(t) && (next == nil || c.Time.Before(next.Time)) {
			next = &changes[i]
		}
	}
	if next == nil {
		return run.Thresholds
	}
	previous, err := settings.Parse(next.Previous)
	if err != nil { // the text was cut
		return run.Thresholds
	}
	return catalog.Thresholds(previous.Select)
}
