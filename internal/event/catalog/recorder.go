package catalog

import (
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

// Settings marks each change of a recorder's settings, in that recorder alone and whatever they are.
var Settings = define[SettingsFields]("recorder.settings", event.Stop, event.Setting{})

// SettingsFields is one change.
type SettingsFields struct {
	Settings, Previous string
	Reason             string
}

// The reasons for a change.
const (
	SettingsSet       = "set"
	SettingsTemporary = "temporary"
	SettingsExpired   = "expired"
)

// Thresholds returns the threshold of each built-in event that selector turns on.
func Thresholds(selector event.Selector) map[string]time.Duration {
	thresholds := map[string]time.Duration{}
	for name, setting := range event.Resolve(selector) {
		if setting.On && Is(name) {
			thresholds[name] = setting.Threshold
		}
	}
	return thresholds
}
