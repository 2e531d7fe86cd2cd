// Package export writes recordings in other tools' formats.
package export

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
)

// The field numbers in Perfetto's protos/perfetto/trace, by message.
const (
	tracePacket = 1

	packetTimestamp = 8
	packetSequence  = 10
	packetEvent     = 11
	packetTrack     = 60

	trackUUID    = 1
	trackName    = 2
	trackProcess = 3
	trackParent  = 5

	processPID  = 1
	processName = 6

	eventAnnotation = 4
	eventType       = 9
	eventTrack      = 11
	eventName       = 23

	annotationBool   = 2
	annotationUint   = 3
	annotationInt    = 4
	annotationDouble = 5
	annotationString = 6
	annotationName   = 10

	sliceBegin = 1
	sliceEnd   = 2
	instant    = 3
)

// maxRemembered bounds the tracks kept in memory. One that is forgotten gets new rows.
const maxRemembered = 100_000

// maxRows bounds the rows that are remembered of one track, each of which a new slice is tried on.
const maxRows = 1024

type message []byte

func (m message) uint(field protowire.Number, v uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), v)
}

func (m message) bytes(field protowire.Number, v []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m message) text(field protowire.Number, v string) message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), strings.ToValidUTF8(v, "\uFFFD"))
}

// A track is a Perfetto track whose slices do not overlap, as they must not unless they
// nest. Perfetto shows sibling tracks of one name as a single track.
type track struct {
	uuid uint64
	free int64 // when its last slice ends
}

type perfetto struct {
	src            *source.Source
	out            io.Writer
	err            error
	uuids, process uint64
	tracks         map[event.Worker][]track
	spans          analysis.SpanForest // those whose requests have yet to come
	open           analysis.OpenEvents

	framed, packet, event, annotation message
}

// Perfetto writes src as a Perfetto trace, with a track for each worker and for each name of request.
func Perfetto(ctx context.Context, src *source.Source, keep func(event.Record) bool, out io.Writer) error {
	p := &perfetto{src: src, out: out}
	src.OnRun = p.startProcess
	err := src.Each(ctx, func(r event.Record) bool {
		if keep(r) {
			p.add(r)
		}
		return p.err == nil
	})
	p.finishProcess()
	if p.err != nil {
		return p.err
	}
	return err
}

func (p *perfetto) write(packet message) {
	p.packet = packet.uint(packetSequence, 1)
	p.framed = p.framed[:0].bytes(tracePacket, p.packet)
	if p.err == nil {
		_, p.err = p.out.Write(p.framed)
	}
}

func (p *perfetto) newTrack(details message) uint64 {
	p.uuids++
	p.write(p.packet[:0].bytes(packetTrack, details.uint(trackUUID, p.uuids)))
	return p.uuids
}

func (p *perfetto) startProcess(info *format.Info) {
	p.finishProcess()
	p.process = p.newTrack(message{}.bytes(trackProcess, message{}.uint(processPID, uint64(info.PID)).text(processName, info.Program)))
	p.tracks = map[event.Worker][]track{}
}

// ownerOf returns whose track an event that is no span goes on: its worker's, or else its type's.
func ownerOf(r event.Record) event.Worker {
	owner := r.Worker()
	if name := r.Schema().Name; owner.ID == 0 {
		owner.Name = name
		if catalog.IsPart(name) {
			owner.Name = "operations"
		}
	}
	return owner
}

// trackFor returns a track of owner that is free for r.
func (p *perfetto) trackFor(owner event.Worker, r event.Record) uint64 {
	start, end := r.UnixNano()
	rows := p.tracks[owner]
	i := slices.IndexFunc(rows, func(l track) bool { return l.free <= start })
	if i < 0 {
		name := owner.Name
		if owner.ID != 0 {
			name = fmt.Sprintf("%s (worker %d)", name, owner.ID)
		}
		if len(p.tracks) >= maxRemembered {
			clear(p.tracks)
		}
		rows = rows[max(len(rows)-maxRows+1, 0):]
		i, rows = len(rows), append(rows, track{uuid: p.newTrack(message{}.uint(trackParent, p.process).text(trackName, name))})
		p.tracks[event.Worker{ID: owner.ID, Name: strings.Clone(owner.Name)}] = rows
	}
	rows[i].free = end
	return rows[i].uuid
}

func (p *perfetto) add(r event.Record) {
	switch {
	case catalog.InProgress.Is(r):
		p.open.Add(p.src, r)
	case catalog.Span.Is(r):
		p.open.End(p.src, r)
		p.addSpan(r)
	default:
		p.addAlone(r)
	}
}

// addAlone writes a slice that has no other inside it.
func (p *perfetto) addAlone(r event.Record) {
	track := p.trackFor(ownerOf(r), r)
	p.begin(track, r)
	p.end(track, r)
}

func sliceName(r event.Record) string {
	name := r.Schema().Name
	switch {
	case catalog.Span.Is(r):
		return analysis.SpanName(r)
	case catalog.InProgress.Is(r) && analysis.IsSpan(r):
		return analysis.SpanName(r) + " (in progress)"
	case catalog.InProgress.Is(r):
		f := catalog.InProgress.Decode(r)
		return f.Kind + " " + f.Name + " (in progress)"
	}
	if operation := catalog.Operation.Decode(r).Operation; operation != "" && catalog.Is(name) { // each event of an operation has this field
		name += " " + operation
	}
	return name
}

// begin writes the start of r's slice, or all of it if r is an instant.
func (p *perfetto) begin(track uint64, r event.Record) {
	kind := uint64(sliceBegin)
	start, end := r.UnixNano()
	if start == end {
		kind = instant
	}
	p.event = p.event[:0].uint(eventType, kind).uint(eventTrack, track).text(eventName, sliceName(r))
	for i := range r.Schema().Fields {
		f := &r.Schema().Fields[i]
		p.annotate(f.Name, annotationValue(p.annotation[:0], r, f))
	}
	if r.HasSpan() {
		p.annotate(unused(r, "trace_id"), p.annotation[:0].text(annotationString, r.SpanContext().TraceID().String()))
	}
	if where := r.Stack().String(); where != "" {
		p.annotate(unused(r, "stack"), p.annotation[:0].text(annotationString, where))
	}
	p.write(p.packet[:0].uint(packetTimestamp, uint64(start)).bytes(packetEvent, p.event))
}

func (p *perfetto) end(track uint64, r event.Record) {
	if start, end := r.UnixNano(); start != end {
		p.event = p.event[:0].uint(eventType, sliceEnd).uint(eventTrack, track)
		p.write(p.packet[:0].uint(packetTimestamp, uint64(end)).bytes(packetEvent, p.event))
	}
}

// unused returns a name that none of r's fields has. Of two annotations with one name,
// Perfetto keeps only the last.
func unused(r event.Record, name string) string {
	for r.Find(name) != nil {
		name = "_" + name
	}
	return name
}

func (p *perfetto) annotate(name string, value message) {
	p.annotation = value.text(annotationName, name)
	p.event = p.event.bytes(eventAnnotation, p.annotation)
}

func annotationValue(m message, r event.Record, f *event.Field) message {
	switch f.Type {
	case event.Bool:
		return m.uint(annotationBool, uint64(r.Int(f)))
	case event.Uint:
		return m.uint(annotationUint, uint64(r.Int(f)))
	case event.Float:
		return protowire.AppendFixed64(protowire.AppendTag(m, annotationDouble, protowire.Fixed64Type), math.Float64bits(r.Float(f)))
	case event.String:
		return m.text(annotationString, r.Text(f))
	case event.Stack:
		return m.text(annotationString, r.StackField(f).String())
	case event.Time:
		return m.text(annotationString, r.Time(f).Format(time.RFC3339Nano))
	default:
		return m.uint(annotationInt, uint64(r.Int(f)))
	}
}
