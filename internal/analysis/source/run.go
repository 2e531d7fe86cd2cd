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
			from := slices.MaxFunc([]time.Time{w.from, w.evicted[class.String()]}, time.Time.Compare)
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
