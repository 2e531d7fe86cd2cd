package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

type saveFields struct {
	Checkpoint int64
	Error      string
}

// saveEvent shows, in a recording or a trace, that the disk is written after the pause.
var saveEvent = events.Define[saveFields]("ledger.save")

// A ledger is a book, the runtime whose workers use it, and its checkpoints.
type ledger struct {
	rt   *runtime.Runtime
	book *book
	path string

	restored progress
	saving   sync.Mutex // keeps an older checkpoint from overwriting a newer one
	saved    atomic.Pointer[progress]
}

func openLedger(c config) (*ledger, error) {
	if err := os.MkdirAll(c.dataDir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(c.dataDir, "checkpoint.json.gz")
	s, err := restore(path, c.accounts)
	if err != nil {
		return nil, err
	}
	l := &ledger{book: newBook(s.Balances), path: path, restored: s.progress}
	l.saved.Store(&l.restored)
	l.rt = runtime.New(runtime.WithSafepoint(safepoint.WithTimeout(c.checkpointTimeout)))
	return l, nil
}

// checkpoint holds the workers only to copy. Allocating comes before the pause, and
// checking and writing after it.
func (l *ledger) checkpoint(ctx context.Context) (progress, error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	s := snapshot{Balances: make([]int64, len(l.book.accounts))}
	s.Checkpoint = l.saved.Load().Checkpoint + 1
	err := l.rt.StopTheWorld(ctx, "checkpoint", func(context.Context) error {
		s.Transfers = l.restored.Transfers + l.book.copyTo(s.Balances)
		return nil
	})
	if err == nil {
		err = l.save(ctx, s)
	}
	if err != nil {
		return progress{}, fmt.Errorf("checkpoint %d: %w", s.Checkpoint, err)
	}
	l.saved.Store(new(s.progress))
	return s.progress, nil
}

// save keeps the last good checkpoint rather than replace it with one that does not add up.
func (l *ledger) save(ctx context.Context, s snapshot) error {
	span, fields := saveEvent.Begin(), saveFields{Checkpoint: s.Checkpoint}
	err := audit(s.Balances)
	if err == nil {
		err = s.save(l.path)
	}
	if err != nil {
		fields.Error = err.Error()
	}
	span.End(ctx, fields)
	return err
}
