package recording

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

const (
	// flushPeriod, with the pump's own 100 ms, keeps what a kill can lose under a second.
	flushPeriod = 400 * time.Millisecond
	// filesPerDir makes each rotation give up an eighth of the history.
	filesPerDir = 8
)

// A stream writes a recorder's events to its directory. All but the counts belong to the pump.
type stream struct {
	fileSet
	limit int64
	pump  *event.Pump

	encoder  format.Encoder
	from     time.Time // where the chunk being gathered begins
	gathered uint64    // the recorder's events in it
	ownID    event.ID  // of the last event that is the stream's own, and not the ring's
	flushed  time.Time
	file     *os.File // nil between files
	size     int64
	sequence uint32
	filled   int // files since the notable requests were last written

	unreported uint64 // events that failed writes have lost since the last that succeeded

	streamed, failed atomic.Uint64
	once             sync.Once
	done             chan struct{}
}

func startStream(r *Recorder, dir string, limit int64) (*stream, error) {
	s := &stream{fileSet: fileSet{recorder: r, dir: dir, kind: "stream"}, limit: limit, from: r.info.From, done: make(chan struct{})}
	// A directory that cannot be written is better an error now than a log line later.
	if err := s.write(s.from, false); err != nil {
		return nil, errors.Join(err, s.closeFile())
	}
	sink := event.NewSink()
	r.ring.Tee(sink)
	s.pump = sink.Pump(s.add, s.drained)
	return s, nil
}

func (s *stream) add(r event.Record, id event.ID) {
	if id == 0 {
		s.addOwn(r)
	} else {
		s.encoder.Add(r, id)
		s.gathered++
	}
	if int64(s.encoder.Size()) >= min(format.ChunkSize, s.limit/filesPerDir/2) {
		s.flush(r.End(), false)
	}
}

func (s *stream) addOwn(r event.Record) {
	s.ownID++
	s.encoder.Add(r, s.ownID)
}

func (s *stream) drained(upTo time.Time, urgency event.Urgency) error {
	if (s.encoder.Events > 0 || s.unreported > 0) && (urgency > event.Routine || time.Since(s.flushed) >= flushPeriod) {
		s.flush(upTo, false)
	}
	s.writeGoTrace(upTo)
	if urgency == event.Durable && !s.failing {
		s.note(s.sync())
	}
	if s.failing {
		return s.err()
	}
	return nil
}

// flush writes the chunk being gathered, and accounts for its events.
func (s *stream) flush(to time.Time, last bool) {
	if to.Before(s.from) { // some events are emitted well after their end
		to = s.from
	}
	events := s.gathered
	s.gathered = 0
	if s.unreported > 0 {
		s.addOwn(event.LostRecord(s.from, to, event.LostFields{Count: s.unreported, Reason: "disk error"}))
	}
	err := s.write(to, last)
	s.note(err)
	if err != nil {
		s.unreported += events
		s.failed.Add(events)
		return
	}
	s.streamed.Add(events)
	s.from, s.unreported = to, 0
	s.note(s.repeatKept())
}

// write ends the chunk being gathered, and puts it in the directory. A file ends with the chunk that fills it.
func (s *stream) write(to time.Time, last bool) error {
	s.flushed = time.Now()
	info := s.recorder.currentInfo()
	info.From, info.To, info.Streamed = s.from.UTC(), to.UTC(), true
	chunk, err := s.encoder.Finish(info)
	if err != nil {
		return err
	}
	return s.put(chunk, last)
}

// writeGoTrace puts the stretches that have been kept since the last call in the directory, unless they would crowd out its events.
func (s *stream) writeGoTrace(now time.Time) {
	for _, chunk := range s.recorder.goTracer.takeUnstreamed() {
		if int64(len(chunk)) > s.limit/filesPerDir {
			continue
		}
		if s.file == nil { // a file begins with events, whose info says whose it is
			s.flush(now, false)
		}
		s.note(s.put(slices.Clone(chunk), false))
	}
}

func (s *stream) put(chunk format.Chunk, last bool) error {
	// Room is made first, so that the bound holds at every moment. If the files in use are more than
	// it allows, this one ends early, so that it can be deleted.
	within, pruneErr := s.prune(math.MaxInt, s.limit-int64(len(chunk)))
	if pruneErr != nil {
		return pruneErr
	}
	last = last || !within || s.size+int64(len(chunk)) >= s.limit/filesPerDir
	err := s.appendChunk(chunk, last)
	if errors.Is(err, errDisplaced) {
		_ = s.closeFile() // nobody will read it there
		err = s.appendChunk(chunk, last)
	}
	if err != nil || !last {
		return err
	}
	s.filled++
	return s.closeFile()
}

// repeatKept writes the notable requests to a file of their own, often enough that rotation never deletes the last.
func (s *stream) repeatKept() error {
	if s.filled < filesPerDir/2 || s.recorder.keeper.count() == 0 {
		return nil
	}
	s.filled = 0
	var content bytes.Buffer
	if err := s.recorder.writeKept(&content, int(s.limit/filesPerDir)); err != nil {
		return err
	}
	within, err := s.prune(math.MaxInt, s.limit-int64(content.Len()))
	if !within || err != nil {
		return err
	}
	file, err := s.create()
	if err != nil {
		return err
	}
	_, err = content.WriteTo(file)
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

var errDisplaced = errors.New("the stream's file was deleted, moved or cut while it was being written")

// appendChunk writes to the current file, or to a new one if there is none. It succeeds only if a
// reader of the directory would then find the chunk.
func (s *stream) appendChunk(chunk format.Chunk, last bool) (err error) {
	if s.file == nil {
		s.file, err = s.create()
		if err != nil {
			return err
		}
	}
	if !s.inPlace(s.size) {
		return errDisplaced
	}
	if _, err := s.file.WriteAt(chunk.Number(s.sequence, last), s.size); err != nil {
		return errors.Join(err, s.file.Truncate(s.size)) // the next try goes in the same place
	}
	s.noteWritten(s.file)
	s.size += int64(len(chunk))
	s.sequence++
	if !s.inPlace(s.size) {
		return errDisplaced
	}
	return nil
}

// inPlace reports whether the file still has its name, and the given size.
func (s *stream) inPlace(size int64) bool {
	named, err := os.Stat(s.file.Name())
	if err != nil {
		return false
	}
	open, err := s.file.Stat()
	return err == nil && os.SameFile(named, open) && open.Size() == size
}

func (s *stream) closeFile() error {
	if s.file == nil {
		return nil
	}
	file, empty := s.file, s.inPlace(0)
	s.file, s.size, s.sequence = nil, 0, 0
	if empty {
		return errors.Join(file.Close(), os.Remove(file.Name()))
	}
	return file.Close()
}

func (s *stream) counts() (streamed, lost uint64) {
	_, dropped := s.pump.Counts()
	return s.streamed.Load(), dropped + s.failed.Load()
}

func (s *stream) close(ctx context.Context) error {
	s.once.Do(func() {
		go func() { // it may outlive ctx, on a disk that hangs
			defer close(s.done)
			<-s.recorder.done
			_ = s.pump.Close(context.Background()) // fails only when its context ends
			s.flush(time.Now(), true)
			s.note(errors.Join(s.closeFile(), s.sync()))
		}()
	})
	select {
	case <-s.done:
		return s.err()
	case <-ctx.Done():
		return errors.Join(s.err(), ctx.Err())
	}
}
