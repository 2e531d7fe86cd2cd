package recording

import (
	"errors"
	"fmt"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/settings"
)

const (
	maxMemory   = 64 << 30
	minDirLimit = 1 << 20
)

type config struct {
	settings settings.Settings
	maxBytes int64
	maxAge   time.Duration
	dir      *string
	dirLimit int64
	triggers []triggerConfig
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
	return func(c *config) { c.settings = settings.Settings(s) }
}

// WithMaxBytes sets the size of the ring, at least 1 MiB. The default is 16 MiB. Each
// processor that emits adds up to 256 KiB.
func WithMaxBytes(n int64) Option { return func(c *config) { c.maxBytes = n } }

// WithMaxAge leaves events that ended longer ago than d out of dumps. The default is an hour.
func WithMaxAge(d time.Duration) Option { return func(c *config) { c.maxAge = d } }

// WithDir streams events to rotating files in dir, which is made if need be. Give each
// running process a directory of its own, since the oldest files there are deleted.
func WithDir(dir string) Option { return func(c *config) { c.dir = &dir } }

// WithDirLimit bounds the files of [WithDir], earlier runs' too, at n bytes and at least
// 1 MiB. The default is 256 MiB.
func WithDirLimit(n int64) Option { return func(c *config) { c.dirLimit = n } }

// WithTrigger dumps the ring to a new file in dir after an event that on asks for, such
// as "safepoint.stall, worker.pause:threshold=50ms". Events within gap of a dump cause no
// other, and only the latest ten dumps in dir are kept.
func WithTrigger(on events.Settings, dir string, gap time.Duration) Option {
	return func(c *config) { c.triggers = append(c.triggers, triggerConfig{settings.Settings(on), dir, gap}) }
}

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
	for _, t := range c.triggers {
		if t.dir == "" || t.gap <= 0 {
			return c, fmt.Errorf("WithTrigger(%q, %q, %v): there must be a directory, and a positive gap", t.on, t.dir, t.gap)
		}
	}
	return c, nil
}
