package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/natefinch/atomic"
)

// A snapshot is a checkpoint's content. On disk it is JSON in gzip, whose checksum and
// length show up any damage.
type snapshot struct {
	progress
	Balances []int64 `json:"balances"`
}

// progress counts from the ledger's first start.
type progress struct {
	Checkpoint int64 `json:"checkpoint"`
	Transfers  int64 `json:"transfers"`
}

// save leaves either the old file or the new one, whenever the process dies.
func (s snapshot) save(path string) error {
	var file bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&file, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(zipper).Encode(s), zipper.Close()); err != nil {
		return err
	}
	return atomic.WriteFile(followLinks(path), &file)
}

// followLinks returns the name that path leads to, which need not exist yet. Renaming a new
// file to path itself would replace a link, and leave the file that it names out of date.
func followLinks(path string) string {
	for range 40 { // restore has refused a longer chain
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			dir, _ := filepath.Split(path) // Join would clean ".." away, which is wrong after a linked folder
			next = dir + next
		}
		path = next
	}
	return path
}

// restore reads the checkpoint at path. Only if there is none does it open new accounts.
func restore(path string, accounts int) (snapshot, error) {
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot{Balances: slices.Repeat([]int64{openingBalance}, accounts)}, nil
	} else if err != nil {
		return snapshot{}, err
	}
	s, err := decodeSnapshot(file)
	if err != nil {
		return snapshot{}, fmt.Errorf("the checkpoint %s is damaged (%w); put back a copy, or remove it to start afresh", path, err)
	}
	if len(s.Balances) != accounts {
		return snapshot{}, fmt.Errorf("the checkpoint %s has %d accounts, but -accounts is %d", path, len(s.Balances), accounts)
	}
	return s, nil
}

func decodeSnapshot(file []byte) (s snapshot, err error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return s, err
	}
	text, err := io.ReadAll(unzipper) // the checksum is checked only at the end
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(text, &s); err != nil {
		return s, err
	}
	return s, audit(s.Balances)
}
