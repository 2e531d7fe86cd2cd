package event

import (
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A Class is a group of kinds that share a budget in each sink.
type Class uint8

// The classes.
const (
	General Class = iota // the user's events
	Wait                 // the library's that can flood: tasks, waits and samples
	Pause                // one event per held worker
	Stop                 // a few events per operation or period
	Span                 // the host's spans
	Classes
)

var classNames = [Classes]string{"user", "task", "pause", "safepoint", "span"}

func (c Class) String() string { return classNames[c] }

// A Kind is one defined type of event.
type Kind struct {
	// Routes is a *routes, and nil while no sink wants the kind. Package events loads
	// it directly: a method or an atomic.Pointer would keep Begin from being inlined.
	Routes unsafe.Pointer

	Schema
	Class    Class
	goType   reflect.Type
	defaults Setting
	source   func() Source // nil unless it is periodic
}

// routes is an immutable list of the sinks that want a kind.
type routes struct {
	threshold clock.Ticks // the least in list
	stack     bool        // any in list wants it
	list      []route
	sole      *Sink // the only one, if the kind is flat and no stack or throttle is wanted
}

type route struct {
	sink      *Sink
	threshold clock.Ticks
	stack     bool
	throttle  *throttle // nil if there is none
	twin      bool      // it keeps just what the route before it does, with that record's ID
}

func (k *Kind) routes() *routes { return (*routes)(atomic.LoadPointer(&k.Routes)) }

func (k *Kind) setRoutes(list []route) {
	atomic.StorePointer(&k.Routes, unsafe.Pointer(k.newRoutes(list)))
}

func (k *Kind) newRoutes(list []route) *routes {
	if len(list) == 0 {
		return nil
	}
	r := &routes{threshold: list[0].threshold, list: list}
	for _, route := range list {
		r.threshold = min(r.threshold, route.threshold)
		r.stack = r.stack || route.stack
	}
	if len(list) == 1 && k.flat && !list[0].stack && list[0].throttle == nil {
		r.sole = list[0].sink
	}
	return r
}

// Enabled reports whether any sink wants the kind.
func (k *Kind) Enabled() bool { return k.routes() != nil }

// Wants reports whether any sink wants an interval of this length.
func (k *Kind) Wants(length clock.Ticks) bool {
	r := k.routes()
	return r != nil && max(length, 0) >= r.threshold
}
