package event

import "github.com/fermata-go/fermata/internal/sys/percpu"

// An ID tells a record from every other that its recorder has made, in whichever dump or file it
// turns up. It is the number of one of the ring's series, and the record's number in
// that series. So it costs the ring nothing: a block knows the ID of its first record. Zero is no ID.
type ID uint64

// numberBits leaves a series room for 260 days of one processor's fastest output, and the
// series' numbers room for 16 classes.
const numberBits = 50

// The limits of an ID's parts.
const (
	MaxSeries = 1<<(64-numberBits) - 1
	MaxNumber = 1<<numberBits - 1
)

// DumpSeries is the series of the events that only dumps have. It follows a ring's last.
const DumpSeries = 1 + percpu.Max*uint64(Classes)

// MakeID returns the ID of a series' record. Series 0 is for records that are in no ring.
func MakeID(series, number uint64) ID { return ID(series<<numberBits | number) }

// Series returns which series the record is in.
func (id ID) Series() uint64 { return uint64(id) >> numberBits }

// Number returns how many records came before it in its series.
func (id ID) Number() uint64 { return uint64(id) & MaxNumber }
