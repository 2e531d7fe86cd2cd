package source

import (
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

// A run is what the chunks of one recorder cover together.
type run struct {
	index                int         // in the source's Runs
	latest               format.Info // of the chunk that ends last
	windows              []window
	streamFrom, streamTo int64 // in Unix nanoseconds; both 0 if it has no stream
	lastDump             time.Time
}

// A window is what one dump covers, or chunks of a stream that follow each other.
type window struct {
	from, to time.Time
	evicted  map[string]time.Time
}

func (r *run) add(info *format.Info) {
	if !info.To.Before(r.latest.To) {
		r.latest = *info
	}
	if info.Streamed {
		if r.streamTo == 0 {
			r.streamFrom = info.From.UnixNano()
		}
		r.streamTo = max(r.streamTo, info.To.UnixNano())
	}
	// A stream's file of notable requests is written as a dump that covers no time.
	if !info.Streamed && info.To.After(r.lastDump) && info.Evicted[event.Stop.String()].Before(info.To) {
		r.lastDump = info.To
	}
	last := len(r.windows) - 1
	switch {
	case last >= 0 && r.windows[last].from.Equal(info.From) && r.windows[last].to.Equal(info.To): // a dump's next chunk
	case last >= 0 && r.windows[last].to.Equal(info.From) && len(info.Evicted) == 0:
		r.windows[last].to = info.To
	default:
		r.windows = append(r.windows, window{info.From, info.To, info.Evicted})
	}
}

// info describes the whole run. A class counts as evicted up to the last gap that no window fills.
func (r *run) info() format.Info {
	slices.SortFunc(r.windows, func(a, b window) int { return b.to.Compare(a.to) })
	info := r.latest
	info.From = slices.MinFunc(r.windows, func(a, b window) int { return a.from.Compare(b.from) }).from
	info.Streamed, info.Evicted = false, map[string]time.Time{}
	for class := range event.Classes {
		whole := info.To
		for _, w := range r.windows {
			from := w.wholeAfter(class)
			if !w.to.Before(whole) && from.Before(whole) {
				whole = from
			}
		}
		if whole.After(info.From) {
			info.Evicted[class.String()] = whole
		}
	}
	return info
}

// LastDump returns when the latest dump of a recorder that Each has read was taken, or the zero time.
func (s *Source) LastDump(id string) time.Time {
	if s.runs[id] == nil {
		return time.Time{}
	}
	return s.runs[id].lastDump
}

// A Stretch is the time after From, up to and including To.
type Stretch struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Stretches are in order, and do not touch each other.
type Stretches []Stretch

// Contain reports whether t is in one of the stretches.
func (s Stretches) Contain(t time.Time) bool {
	i, _ := slices.BinarySearchFunc(s, t, func(s Stretch, t time.Time) int { return s.To.Compare(t) })
	return i < len(s) && t.After(s[i].From)
}

// Whole returns the times in which no event of a class that ended was evicted, for a recorder that Each has read.
func (s *Source) Whole(id string, class event.Class) Stretches {
	var parts, whole Stretches
	for _, w := range s.runs[id].windows {
		if from := w.wholeAfter(class); from.Before(w.to) {
			parts = append(parts, Stretch{from, w.to})
		}
	}
	slices.SortFunc(parts, func(a, b Stretch) int { return a.From.Compare(b.From) })
	for _, part := range parts {
		if last := len(whole) - 1; last < 0 || part.From.After(whole[last].To) {
			whole = append(whole, part)
		} else if part.To.After(whole[last].To) {
			whole[last].To = part.To
		}
	}
	return whole
}

func (w window) wholeAfter(class event.Class) time.Time {
	return slices.MaxFunc([]time.Time{w.from, w.evicted[class.String()]}, time.Time.Compare)
}
