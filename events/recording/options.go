package recording

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/public"
	"github.com/fermata-go/fermata/internal/event/settings"
)

const (
	maxMemory   = 64 << 30
	minDirLimit = 1 << 20
	maxResource = 64 << 10
)

type config struct {
	settings settings.Settings
	maxBytes int64
	maxAge   time.Duration
	dir      *string
	dirLimit int64
	triggers []triggerConfig
	resource map[string]string
	goTrace  bool
}

type triggerConfig struct {
	on  settings.Settings
	dir string
	gap time.Duration
}

// An Option configures a [Recorder].
type Option func(*config)

// WithSettings sets which events are recorded. The default is the preset "default".
func WithSettings(s events.Settings) Option {
	return func(c *config) { c.settings = public.Rules(s) }
}

// WithMaxBytes sets the size of the ring, at least 1 MiB. The default is 16 MiB. Each
// processor that emits adds up to 320 KiB. Notable requests are kept beside the ring, in as much again, up to 32 MiB.
func WithMaxBytes(n int64) Option { return func(c *config) { c.maxBytes = n } }

// WithMaxAge leaves events that ended longer ago than d out of dumps. The default is an hour.
func WithMaxAge(d time.Duration) Option { return func(c *config) { c.maxAge = d } }

// WithDir streams events to rotating files in dir, which is made if need be. Recorders may share
// a directory. A stall or a task's panic is in the files before the call that reports it returns.
func WithDir(dir string) Option { return func(c *config) { c.dir = new(dir) } }

// WithDirLimit bounds the files of [WithDir], other recorders' too, at n bytes and at least
// 1 MiB. The default is 256 MiB.
func WithDirLimit(n int64) Option { return func(c *config) { c.dirLimit = n } }

// WithTrigger dumps the ring to a new file in dir after an event that on asks for, such
// as "safepoint.stall, worker.pause:threshold=50ms". Events within gap of a dump cause no
// other, and only the latest ten dumps in dir are kept.
func WithTrigger(on events.Settings, dir string, gap time.Duration) Option {
	return func(c *config) { c.triggers = append(c.triggers, triggerConfig{public.Rules(on), dir, gap}) }
}

// WithResource says which service the recording is of, in the attributes of an OpenTelemetry resource,
// such as "service.name". They are recorded as they are, up to 64 KiB in all.
func WithResource(attributes map[string]string) Option {
	return func(c *config) { c.resource = maps.Clone(attributes) }
}

// WithGoTrace sets whether the recorder also runs Go's [runtime/trace.FlightRecorder], which is what lets
// "fermata explain" see waits that nothing declares. Dumps then have its last ten seconds, and the
// stretches around slow requests, for which it takes up to 48 MiB more. A process can have only one
// flight recorder: if the host's has been started, the recorder does without. The default is false here,
// and true under fermata.Start.
func WithGoTrace(on bool) Option { return func(c *config) { c.goTrace = on } }

func newConfig(options []Option) (config, error) {
	c := config{settings: settings.Must("default"), maxBytes: 16 << 20, maxAge: time.Hour, dirLimit: 256 << 20}
	for _, option := range options {
		option(&c)
	}
	switch {
	case c.maxBytes < event.MinRing || c.maxBytes > maxMemory:
		return c, fmt.Errorf("WithMaxBytes(%d): the size must be from 1 MiB to 64 GiB", c.maxBytes)
	case c.maxAge <= 0:
		return c, fmt.Errorf("WithMaxAge(%v): the age must be positive", c.maxAge)
	case c.dir != nil && *c.dir == "":
		return c, errors.New(`WithDir(""): there must be a directory`)
	case c.dirLimit < minDirLimit:
		return c, fmt.Errorf("WithDirLimit(%d): the limit must be at least 1 MiB", c.dirLimit)
	}
	size := 0
	for key, value := range c.resource {
		size += len(key) + len(value)
	}
	if size > maxResource {
		return c, fmt.Errorf("WithResource: the attributes take %d bytes, past the limit of 64 KiB", size)
	}
	for i, t := range c.triggers {
		if t.dir == "" || t.gap <= 0 {
			return c, fmt.Errorf("WithTrigger(%q, %q, %v): there must be a directory, and a positive gap", t.on, t.dir, t.gap)
		}
		if err := t.on.CheckAtStart(); err != nil {
			return c, fmt.Errorf("WithTrigger: %w", err)
		}
		if err := makeAbsolute(&c.triggers[i].dir); err != nil {
			return c, err
		}
	}
	if err := c.settings.CheckAtStart(); err != nil {
		return c, fmt.Errorf("WithSettings: %w", err)
	}
	if c.dir != nil {
		return c, makeAbsolute(c.dir)
	}
	return c, nil
}

// makeAbsolute keeps a directory where it is if the process changes its own.
func makeAbsolute(dir *string) error {
	absolute, err := filepath.Abs(*dir)
	*dir = strings.Clone(absolute)
	return err
}
