// Package public converts between the types of package events and the internal ones that they wrap.
// Each wrapper is a struct with one private field, so that its documentation shows no internal type.
package public

import (
	"unsafe"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/settings"
)

// These do not compile unless each pair has one size.
var (
	_ [unsafe.Sizeof(events.Event{})]byte    = [unsafe.Sizeof(event.Record{})]byte{}
	_ [unsafe.Sizeof(events.Settings{})]byte = [unsafe.Sizeof(settings.Settings{})]byte{}
)

// Event wraps a record.
func Event(r event.Record) events.Event { return *(*events.Event)(unsafe.Pointer(&r)) }

// Settings wraps rules.
func Settings(s settings.Settings) events.Settings { return *(*events.Settings)(unsafe.Pointer(&s)) }

// Rules unwraps settings.
func Rules(s events.Settings) settings.Settings { return *(*settings.Settings)(unsafe.Pointer(&s)) }
