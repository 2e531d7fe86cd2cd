package fermata

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.opentelemetry.io/otel/attribute"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/event/public"
	"github.com/fermata-go/fermata/internal/token"
	"github.com/fermata-go/fermata/tracing"
)

const (
	prefix           = "FERMATA_"
	disabledVariable = prefix + "DISABLED"
	dirVariable      = prefix + "DIR"
)

// variables reads each one's value, which is not blank.
var variables = map[string]func(c *config, value string) error{
	dirVariable: func(c *config, value string) error {
		dir, err := expandHome(value)
		if err != nil {
			return err
		}
		c.recording = append(c.recording, recording.WithDir(dir))
		return checkDir(dir)
	},
	prefix + "SETTINGS": func(c *config, value string) error {
		settings, err := parseSettings(value)
		c.recording = append(c.recording, recording.WithSettings(settings))
		return err
	},
	prefix + "TRACING_SETTINGS": func(c *config, value string) error {
		settings, err := parseSettings(value)
		c.tracing = append(c.tracing, tracing.WithSettings(settings))
		return err
	},
	prefix + "GO_TRACE": func(c *config, value string) error {
		on, understood := truths[strings.ToLower(value)]
		c.recording = append(c.recording, recording.WithGoTrace(on))
		if !understood {
			return errors.New("it must be true or false")
		}
		return nil
	},
	prefix + "SLOW": func(c *config, value string) (err error) {
		c.capture.Slow, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(value, " ", "")))
		if err != nil || c.capture.Slow <= 0 {
			return errors.New("it must be a positive length with a unit, such as 300ms")
		}
		return nil
	},
	prefix + "ATTRIBUTES": func(c *config, value string) error {
		for _, key := range strings.Fields(strings.ReplaceAll(value, ",", " ")) {
			if strings.ContainsAny(key, `*=;"'`) {
				return errors.New(`it must be whole keys with commas between, such as tenant.id,url.path`)
			}
			c.capture.Attributes = append(c.capture.Attributes, attribute.Key(key))
		}
		return nil
	},
}

// otherVariables are read elsewhere: the last by the command, which may share the service's environment.
var otherVariables = []string{disabledVariable, token.Variable, token.DirVariable, prefix + "AUTHORIZATION"}

var truths = map[string]bool{"true": true, "1": true, "yes": true, "on": true, "false": false, "0": false, "no": false, "off": false, "": false}

func (c *config) readEnvironment() {
	value := valueOf(disabledVariable)
	disabled, understood := truths[strings.ToLower(value)]
	c.require(understood, "%s=%.80q: it must be true or false", disabledVariable, value)
	c.disabled = disabled
	if disabled { // the off switch must work whatever else is wrong
		return
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if value := valueOf(name); value != "" {
			err := variables[name](c, value)
			c.require(err == nil, "%s=%.200q: %w", name, value, err)
		}
	}
	_, _, err := token.FromEnvironment()
	c.require(err == nil, "%w", err)
	c.checkNames()
}

// valueOf returns a variable's value without the quotes around it, which Docker's --env-file leaves there.
func valueOf(name string) string {
	value := strings.TrimSpace(os.Getenv(name))
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return strings.TrimSpace(value[1:last])
	}
	return value
}

// expandHome does what no shell has done for a path in a unit file or a manifest.
func expandHome(dir string) (string, error) {
	if dir != "~" && !strings.HasPrefix(dir, "~/") {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return home + dir[1:], err
}

func parseSettings(text string) (events.Settings, error) {
	settings, err := events.ParseSettings(text)
	if err != nil {
		return settings, err
	}
	if err := public.Rules(settings).CheckAtStart(); err != nil {
		return settings, err
	}
	if err := settings.Check(); err != nil {
		slog.Warn("fermata: part of a variable has no effect, unless the program defines that event later", "error", err)
	}
	return settings, nil
}

// checkDir finds now, while the error can name the variable, whether the recorder could write there.
func checkDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".check")
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// checkNames refuses a variable that is a slip for one of ours. Any other may be the platform's,
// as Kubernetes sets FERMATA_PORT for a service of that name, so it only earns a line in the log.
func (c *config) checkNames() {
	known := slices.Concat(slices.Sorted(maps.Keys(variables)), otherVariables)
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		upper := strings.ToUpper(fmt.Sprintf("%.80s", name))
		if !strings.HasPrefix(upper, prefix) || slices.Contains(known, name) || strings.TrimSpace(value) == "" || os.Getenv(upper) == value && slices.Contains(known, upper) {
			continue
		}
		distance := func(to string) int { return levenshtein.ComputeDistance(upper, to) }
		nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
		if i := slices.IndexFunc(known, func(name string) bool { return strings.HasPrefix(upper, name) }); i >= 0 && distance(nearest) > 2 {
			nearest = known[i]
		}
		if distance(nearest) <= min((len(nearest)-len(prefix))/2, 3) || strings.HasPrefix(upper, nearest) {
			c.require(false, "%.80q is not a variable that Fermata reads; the nearest is %s", name, nearest)
		} else {
			slog.Warn("fermata: a variable has no effect", "name", name, "known", known)
		}
	}
}
