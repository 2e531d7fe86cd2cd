package format

// Version 1 differs in three ways, which are made good here as it is read. Its stacks are text.
// Its events have no IDs. And each process numbered its stops from 1.

import (
	"encoding/binary"
	"slices"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// maxTextStacks bounds the stacks that a Reader remembers, so that chunks share them.
const maxTextStacks = 4096

func (d *decoder) readTextStacks(b *cursor) {
	d.stacks = make([]*stack.Stack, d.count(b, maxStacks))
	for i := range d.stacks {
		d.stacks[i] = d.textStack(d.bytes(b, maxPayload))
	}
}

func (r *Reader) textStack(text []byte) *stack.Stack {
	s := r.textStacks[string(text)]
	if s == nil {
		if r.textStacks == nil || len(r.textStacks) == maxTextStacks {
			r.textStacks = map[string]*stack.Stack{}
		}
		s = stack.FromText(string(text))
		r.textStacks[s.String()] = s
	}
	return s
}

// upgradeField returns the type that a field has in version 2.
func upgradeField(typeName string, f event.Field) event.FieldType {
	if f.Name == "stack" && f.Type == event.String && catalog.Is(typeName) {
		return event.Stack
	}
	return f.Type
}

// upgradeColumns gives a type's columns the form that they have in version 2.
func (d *decoder) upgradeColumns(t *typeDecoder) {
	for _, f := range t.schema.Fields {
		column := &t.columns[f.Word]
		switch {
		case f.Type == event.Stack:
			column.data = d.stackColumn(column.cursor)
		case f.Name == "safepoint_id" && f.Type == event.Uint && d.SeveralRuns && catalog.Is(t.schema.Name):
			column.data = d.renumberedStops(column.cursor)
		}
	}
}

// stackColumn turns a column of text into one of the chunk's stacks.
func (d *decoder) stackColumn(texts cursor) (column []byte) {
	var current int64
	for texts.left() > 0 && !d.bad {
		previous := current
		if length := d.uvarint(&texts); length == 1 {
			current = 0
		} else if length > 1 {
			d.stacks = append(d.stacks, d.textStack(d.take(&texts, length-1, maxText)))
			current = int64(len(d.stacks))
			d.bad = d.bad || len(d.stacks) > 2*maxStacks
		}
		column = binary.AppendVarint(column, current-previous)
	}
	return column
}

// renumberedStops adds a number of billions to each stop id. That depends only on the recorder, and
// keeps the ids above those of version 2 and within what JSON's readers hold exactly.
func (d *decoder) renumberedStops(ids cursor) (column []byte) {
	base := uint64(1000+checksum([]byte(d.info.ID))%9_000_000) * 1e9
	var id, previous uint64
	for ids.left() > 0 && !d.bad {
		id += unzigzag(d.uvarint(&ids))
		renumbered := id
		if id != 0 { // 0 is no stop
			renumbered += base
		}
		column = binary.AppendVarint(column, int64(renumbered-previous))
		previous = renumbered
	}
	return column
}

// A window is the time in which a file's events ended, in Unix nanoseconds.
type window struct {
	from, to int64
	whole    int64 // from here on it lacks none that its recorder had
	file     int   // which of the Reader's files it is of
}

// noteWindow records the chunk's window, and finds the times in it that earlier files have covered.
func (d *decoder) noteWindow() {
	w := window{from: d.info.From.UnixNano(), to: d.info.To.UnixNano(), file: d.files}
	w.whole = w.from
	for _, t := range d.info.Evicted {
		w.whole = max(w.whole, t.UnixNano())
	}
	for _, earlier := range d.run.windows {
		if earlier.file == w.file || earlier.to < w.from {
			continue
		}
		// A ring only loses events, so an older dump has all of its time that a newer one has.
		if newerDump := w.whole > w.from && w.to >= earlier.to; !newerDump {
			earlier.from = earlier.whole
		}
		// A stream's next file begins where its last ended, and can have events that ended then.
		if earlier.to > w.from {
			d.covered = append(d.covered, earlier)
		}
	}
	if last := len(d.run.windows) - 1; last >= 0 && d.run.windows[last].file == w.file && w.from <= d.run.windows[last].to {
		d.run.windows[last].to = w.to
	} else if len(d.run.windows) < maxWindows {
		d.run.windows = append(d.run.windows, w)
	}
}

// maxWindows bounds the work of noteWindow. A file has one, and one more for each failure of its disk.
const maxWindows = 1 << 12

func (d *decoder) isCovered(end int64) bool {
	return slices.ContainsFunc(d.covered, func(w window) bool { return w.from <= end && end <= w.to })
}

// NeedsOrder reports whether a recording that begins with head tells its events apart only by time.
// Its files must then be read with those that lack least first.
func NeedsOrder(head []byte) bool {
	return len(head) >= headerSize && validHeader(head) && le.Uint16(head[versionAt:]) == 1
}
