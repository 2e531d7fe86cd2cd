package event

import (
	"context"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/fermata-go/fermata/internal/clock"
)

// LostName names the event by which a sink tells its reader of its losses.
const LostName = "events.lost"

// LostFields covers an interval in which events were lost.
type LostFields struct {
	Count  uint64
	Reason string
}

var lostKind *Kind

func init() { lostKind = Define(LostName, reflect.TypeFor[LostFields](), Stop, Setting{}, nil) }

type losses struct {
	wanted   atomic.Bool
	mu       sync.Mutex
	reported uint64
	checked  clock.Ticks
}

// ReportLosses emits events.lost if the sink has dropped records since the last call.
func (s *Sink) ReportLosses() {
	l := &s.losses
	l.mu.Lock()
	defer l.mu.Unlock()
	_, dropped := s.Counts()
	now := clock.Now()
	if l.checked == 0 {
		l.checked = s.made
	}
	if dropped > l.reported {
		if !s.EmitLost(l.checked, now, LostFields{dropped - l.reported, "buffer full"}) {
			return
		}
		l.reported = dropped
	}
	l.checked = now
}

// EmitLost emits events.lost to this sink alone, if it wants that. It reports false, and
// drops nothing, if there is no room for it yet.
func (s *Sink) EmitLost(start, end clock.Ticks, fields LostFields) bool {
	if p := &s.pools[Stop]; s.ring == nil && len(p.free) == 0 && p.unmade.Load() == 0 {
		return false
	}
	if s.losses.wanted.Load() {
		lostKind.emit(context.Background(), lostKind.newRoutes([]route{{sink: s}}), Stop, start, end, math.MaxInt64, 0, unsafe.Pointer(&fields))
	}
	return true
}
