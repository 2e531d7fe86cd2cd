package recording

import (
	"context"
	"errors"
	"math"
	"os"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/wake"
)

const (
	keptDumps = 10
	// settleTime lets the rest of the story end: a pause's stop, and the request that it delayed.
	settleTime = 200 * time.Millisecond
)

// A trigger dumps its recorder after certain events. It belongs to its pump.
//
// A dump waits for settleTime, but the process may not last that long. So a flush makes an early
// dump of the latest events at once, which the settled one then replaces.
type trigger struct {
	fileSet
	gap       time.Duration
	pump      *event.Pump
	fired     time.Time // when the event came that the next dump is for; zero if none has
	written   string    // the path of the dump for that event so far, if there is one
	unwritten bool      // an event has come since that dump
	dumped    time.Time
}

func startTrigger(r *Recorder, c triggerConfig) *trigger {
	t := &trigger{fileSet: fileSet{recorder: r, dir: c.dir, kind: "dump"}, gap: c.gap}
	t.pump = event.StartPump(c.on.Select, t.fire, t.drained)
	return t
}

func (t *trigger) fire(event.Record, event.ID) {
	if t.fired.IsZero() && (t.dumped.IsZero() || time.Since(t.dumped) >= t.gap) {
		t.fired = time.Now()
	}
	t.unwritten = !t.fired.IsZero()
}

func (t *trigger) drained(_ time.Time, urgency event.Urgency) (err error) {
	settled := time.Since(t.fired) >= settleTime || wake.Closed(t.recorder.closing)
	if !t.fired.IsZero() && (settled || urgency > event.Routine && t.unwritten) {
		t.written, err = t.dump(settled)
		t.unwritten = err != nil
		t.note(err)
	}
	if !t.fired.IsZero() && settled {
		if t.written != "" {
			t.recorder.dumps.Add(1)
		}
		t.fired, t.written, t.dumped = time.Time{}, "", time.Now()
	}
	if t.written == "" || urgency == event.Durable {
		err = errors.Join(err, t.sync())
	}
	return err
}

// dump writes a new file in place of the early one, and returns its path.
func (t *trigger) dump(whole bool) (path string, err error) {
	f, err := t.create()
	if err != nil {
		return "", err
	}
	_, err = t.recorder.writeTo(f, whole)
	err = errors.Join(err, f.Close())
	if err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	if t.written != "" {
		_ = os.Remove(t.written) // if it stays, it is one more dump
	}
	_, err = t.prune(keptDumps, math.MaxInt64)
	return f.Name(), err
}

func (t *trigger) close(ctx context.Context) error { return errors.Join(t.pump.Close(ctx), t.err()) }
