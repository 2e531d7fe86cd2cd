package format

import (
	"encoding/binary"

	"github.com/fermata-go/fermata/internal/event"
)

// An idEncoder writes the column of IDs. Nearly every ID follows the last of its series, and
// then only the series is written.
type idEncoder struct{ next []event.ID } // by series

func (e *idEncoder) append(column []byte, id event.ID) []byte {
	series := id.Series()
	for uint64(len(e.next)) <= series {
		e.next = append(e.next, event.MakeID(uint64(len(e.next)), 0))
	}
	follows := e.next[series] == id
	e.next[series] = id + 1
	if follows {
		return binary.AppendUvarint(column, series<<1)
	}
	return binary.AppendUvarint(binary.AppendUvarint(column, series<<1|1), id.Number())
}

const (
	pageIDs = 1 << 9
	// maxPartialPages bounds a reader's memory at about 200 MiB. A whole recording needs two for each
	// series, and one more for each run of events that is missing, such as those between a dump's notable requests.
	maxPartialPages = 1 << 21
)

// A page says which of pageIDs consecutive IDs have been read.
type page struct {
	bits  [pageIDs / 64]uint64
	count int
}

// fullPage stands for every page whose IDs have all been read. It is never written.
var fullPage = func() *page {
	p := &page{count: pageIDs}
	for i := range p.bits {
		p.bits[i] = ^uint64(0)
	}
	return p
}()

// A seriesDecoder is a chunk's place in one series.
type seriesDecoder struct {
	next event.ID
	page *page // of next, or nil if that must be looked up
}

// firstReading reads an event's ID, and reports whether no earlier event had it.
func (d *decoder) firstReading() bool {
	column := &d.shared[idColumn]
	tag, ok := column.small()
	if !ok {
		tag = d.uvarint(column)
	}
	if tag&1 != 0 || tag>>1 >= uint64(len(d.series)) {
		d.seek(tag, column)
		if d.bad {
			return false
		}
	}
	s := &d.series[tag>>1]
	id := s.next
	s.next++
	d.ID = id
	if s.page == nil || id%pageIDs == 0 {
		s.page = d.pageOf(id)
	}
	word, bit := &s.page.bits[id%pageIDs/64], uint64(1)<<(id%64)
	if *word&bit != 0 {
		return false
	}
	*word |= bit
	s.page.count++
	if s.page.count == pageIDs {
		d.run.pages[id/pageIDs] = fullPage
		d.partialPages--
	}
	return true
}

// seek handles an ID that is its series' first in the chunk, or does not follow the last.
func (d *decoder) seek(tag uint64, column *cursor) {
	series := tag >> 1
	if series > event.MaxSeries {
		d.bad = true
		return
	}
	for uint64(len(d.series)) <= series {
		d.series = append(d.series, seriesDecoder{next: event.MakeID(uint64(len(d.series)), 0)})
	}
	if tag&1 != 0 {
		d.series[series] = seriesDecoder{next: event.MakeID(series, d.uvarint(column)&event.MaxNumber)}
	}
}

func (d *decoder) pageOf(id event.ID) *page {
	p := d.run.pages[id/pageIDs]
	if p != nil {
		return p
	}
	if d.partialPages == maxPartialPages {
		d.bad = true
		return fullPage
	}
	p = new(page)
	d.run.pages[id/pageIDs] = p
	d.partialPages++
	return p
}
