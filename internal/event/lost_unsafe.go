package event

import (
	"context"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/clock"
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
		if p := &s.pools[Stop]; s.ring == nil && len(p.free) == 0 && p.unmade.Load() == 0 {
			return // until there is room for the event
		}
		if fields := (LostFields{dropped - l.reported, "buffer full"}); l.wanted.Load() {
			lostKind.emit(context.Background(), lostKind.newRoutes([]route{{sink: s}}), Stop, l.checked, now, math.MaxInt64, nil, unsafe.Pointer(&fields))
		}
		l.reported = dropped
	}
	l.checked = now
}

// LostRecord returns an events.lost record, for a reader that lost them itself.
func LostRecord(start, end time.Time, fields LostFields) Record {
	return lostKind.Record(context.Background(), start, end, unsafe.Pointer(&fields))
}

// Emit writes an instant to this sink and its twin alone, whatever their settings.
func (s *Sink) Emit(k *Kind, p unsafe.Pointer) {
	list := []route{{sink: s}}
	if s.twin != nil {
		list = append(list, route{sink: s.twin, twin: true})
	}
	now := clock.Now()
	k.emit(context.Background(), k.newRoutes(list), k.Class, now, now, math.MaxInt64, nil, p)
}
