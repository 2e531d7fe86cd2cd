package event

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fermata-go/fermata/internal/clock"
)

// A Class is a group of kinds that share a budget in each sink.
type Class uint8

// The classes.
const (
	General Class = iota // the user's events, and others that can flood
	Pause                // one event per held worker
	Stop                 // a few events per operation
	classes
)

// A Setting says what one sink wants of one kind.
type Setting struct {
	On        bool
	Stack     bool
	Threshold time.Duration
}

// A Selector gives a kind's setting from its name and its defaults.
type Selector func(name string, defaults Setting) Setting

// A Kind is one defined type of event.
type Kind struct {
	// Routes is a *routes, and nil while no sink wants the kind. Package events loads
	// it directly: a method or an atomic.Pointer would keep Begin from being inlined.
	Routes unsafe.Pointer

	Schema
	id       uint32
	class    Class
	goType   reflect.Type
	defaults Setting
}

// routes is an immutable list of the sinks that want a kind.
type routes struct {
	threshold clock.Ticks // the least in list
	list      []route
	sole      *Sink // the only one, if the kind is flat and no stack is wanted
}

type route struct {
	sink      *Sink
	threshold clock.Ticks
	stack     bool
}

// registry is locked to change who wants what, and never by an emitter.
var registry struct {
	sync.Mutex
	byName map[string]*Kind // by lower-case name
	sinks  []*Sink
	lost   uint64                  // by sinks that want nothing any more
	kinds  atomic.Pointer[[]*Kind] // by id; append-only
}

// Define registers the struct type t under name, or returns the kind that an
// identical call made. It panics if t or name cannot be used.
func Define(name string, t reflect.Type, class Class, defaults Setting) *Kind {
	schema, err := newSchema(name, t)
	if err != nil {
		panic(fmt.Sprintf("events: Define %q: %v", name, err))
	}
	registry.Lock()
	defer registry.Unlock()
	key := strings.ToLower(name)
	if k := registry.byName[key]; k != nil {
		if k.Name != name || k.goType != t || k.defaults != defaults {
			panic(fmt.Sprintf("events: Define %q: %q is already defined differently, as %v", name, k.Name, k.goType))
		}
		return k
	}
	kinds := allKinds()
	k := &Kind{Schema: schema, id: uint32(len(kinds)), class: class, goType: t, defaults: defaults}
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

func (k *Kind) routes() *routes { return (*routes)(atomic.LoadPointer(&k.Routes)) }

// Enabled reports whether any sink wants the kind.
func (k *Kind) Enabled() bool { return k.routes() != nil }

// Select sets what the sink wants from now on; nil is nothing.
func (s *Sink) Select(selector Selector) {
	registry.Lock()
	defer registry.Unlock()
	if selector == nil && s.selector != nil {
		_, dropped := s.Counts()
		registry.lost += dropped
	}
	s.selector = selector
	registry.sinks = slices.DeleteFunc(registry.sinks, func(other *Sink) bool { return other == s })
	if selector != nil {
		registry.sinks = append(registry.sinks, s)
	}
	for _, k := range allKinds() {
		k.reroute()
	}
}

// Lost returns how many records have found no room, in any sink there has been.
func Lost() uint64 {
	registry.Lock()
	defer registry.Unlock()
	lost := registry.lost
	for _, s := range registry.sinks {
		_, dropped := s.Counts()
		lost += dropped
	}
	return lost
}

func (k *Kind) reroute() {
	var r *routes
	for _, sink := range registry.sinks {
		setting := sink.selector(k.Name, k.defaults)
		if !setting.On {
			continue
		}
		threshold := clock.Current().Ticks(setting.Threshold)
		if r == nil {
			r = &routes{threshold: threshold}
		}
		r.threshold = min(r.threshold, threshold)
		r.list = append(r.list, route{sink, threshold, setting.Stack})
	}
	if r != nil && len(r.list) == 1 && k.flat && !r.list[0].stack {
		r.sole = r.list[0].sink
	}
	atomic.StorePointer(&k.Routes, unsafe.Pointer(r))
}

// Wants reports whether any sink wants an interval of this length.
func (k *Kind) Wants(length clock.Ticks) bool {
	r := k.routes()
	return r != nil && max(length, 0) >= r.threshold
}
