package event

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// registry is locked to change who wants what, and never by an emitter.
var registry struct {
	sync.Mutex
	byName map[string]*Kind // by lower-case name
	sinks  []*Sink
	lost   uint64                  // by sinks that have been closed
	kinds  atomic.Pointer[[]*Kind] // by index; append-only
}

// A selection is what a sink wants, and what serves that.
type selection struct {
	selector  Selector
	closed    bool
	twin      *Sink // gets the same
	throttles map[*Kind]*throttle
	samplers  map[*Kind]*sampler
	stopping  []*sampler
}

// Define registers the struct type t under name, or returns the kind that an identical
// call made. source is nil unless it is periodic. It panics if t or name cannot be used.
func Define(name string, t reflect.Type, class Class, defaults Setting, source func() Source) *Kind {
	schema, err := newSchema(name, t)
	if err != nil {
		panic(fmt.Sprintf("events: Define %q: %v", name, err))
	}
	registry.Lock()
	defer registry.Unlock()
	key := strings.ToLower(schema.Name)
	if k := registry.byName[key]; k != nil {
		if k.Name != name || k.goType != t || k.defaults != defaults || source != nil {
			panic(fmt.Sprintf("events: Define %q: %q is already defined, as %v", name, k.Name, k.goType))
		}
		return k
	}
	kinds := allKinds()
	k := &Kind{Schema: schema, Class: class, goType: t, defaults: defaults, source: source}
	k.Index = len(kinds)
	kinds = append(kinds, k)
	registry.kinds.Store(&kinds)
	if registry.byName == nil {
		registry.byName = map[string]*Kind{}
	}
	registry.byName[key] = k
	k.reroute()
	return k
}

func allKinds() []*Kind {
	if p := registry.kinds.Load(); p != nil {
		return *p
	}
	return nil
}

// Names returns the names of the kinds defined so far.
func Names() (names []string) {
	for _, k := range allKinds() {
		names = append(names, k.Name)
	}
	return names
}

// Resolve returns the setting that selector gives each kind defined so far.
func Resolve(selector Selector) map[string]Setting {
	settings := map[string]Setting{}
	for _, k := range allKinds() {
		settings[k.Name] = selector(k.Name, k.defaults)
	}
	return settings
}

// Tee makes twin get what s does, from one set of periodic sources. It comes before Select.
func (s *Sink) Tee(twin *Sink) { s.twin = twin }

// Select sets what the sink wants from now on. Nil is nothing, for good.
func (s *Sink) Select(selector Selector) {
	registry.Lock()
	defer registry.Unlock()
	if s.closed {
		return
	}
	s.selector, s.closed = selector, selector == nil
	registry.sinks = slices.DeleteFunc(registry.sinks, func(other *Sink) bool { return other == s })
	if selector != nil {
		registry.sinks = append(registry.sinks, s)
	}
	for _, k := range allKinds() {
		k.reroute()
		if s.closed {
			s.sample(k, Setting{}, nil)
		}
	}
	if s.closed {
		registry.lost += s.lost()
	}
}

func (s *Sink) lost() uint64 {
	if s == nil {
		return 0
	}
	_, dropped := s.Counts()
	return dropped + s.twin.lost()
}

// Lost returns how many records have found no room, in any sink there has been.
func Lost() uint64 {
	registry.Lock()
	defer registry.Unlock()
	lost := registry.lost
	for _, s := range registry.sinks {
		lost += s.lost()
	}
	return lost
}

func (k *Kind) reroute() {
	var all []route
	for _, sink := range registry.sinks {
		setting := sink.selector(k.Name, k.defaults)
		var own []route
		for s := sink; s != nil; s = s.twin {
			if k == lostKind {
				s.losses.wanted.Store(setting.On)
			}
			if setting.On {
				own = append(own, route{s, clock.Current().Ticks(setting.Threshold), setting.Stack, sink.throttleFor(k, setting.Throttle), s != sink})
			}
		}
		sink.sample(k, setting, own)
		all = append(all, own...)
	}
	k.setRoutes(all)
}

// throttleFor keeps a throttle's state for as long as its rate stays the same.
func (s *Sink) throttleFor(k *Kind, rate Rate) *throttle {
	if rate.Count == 0 {
		return nil
	}
	if s.throttles == nil {
		s.throttles = map[*Kind]*throttle{}
	}
	if t := s.throttles[k]; t == nil || t.rate != rate {
		s.throttles[k] = newThrottle(rate)
	}
	return s.throttles[k]
}
