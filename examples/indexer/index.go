package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/fermata-go/fermata/safepoint"
)

// An index is one task's share of the words. It has no lock: its task changes it
// while running, and the checkpoint reads it while the world is stopped.
type index struct {
	ids map[string]int
	snapshot
}

// A snapshot is the contents of an index.
type snapshot struct {
	words  []string // append-only, so a snapshot can share it
	counts []int64  // by id
	total  int64
}

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\v': true, '\f': true, '\r': true}

// addFile reads with the worker safe, so that a slow disk delays no checkpoint.
func (x *index) addFile(w *safepoint.Worker, path string, buf []byte) (err error) {
	var f *os.File
	w.Blocking("open", func() { f, err = os.Open(path) })
	if err != nil {
		return err
	}
	defer w.Blocking("close", func() { _ = f.Close() })
	for kept := 0; ; {
		if kept == len(buf) { // one word fills it
			buf = append(buf, make([]byte, len(buf))...)
		}
		var n int
		w.Blocking("read", func() { n, err = io.ReadFull(f, buf[kept:]) })
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		rest := x.addText(w, buf[:kept+n])
		if last {
			x.add(rest)
			return nil
		}
		kept = copy(buf, rest)
	}
}

// addText adds each word that a space follows, and returns what is left.
func (x *index) addText(w *safepoint.Worker, text []byte) (rest []byte) {
	start := 0
	for i, b := range text {
		if isSpace[b] {
			x.add(text[start:i])
			start = i + 1
		}
		w.Poll()
	}
	return text[start:]
}

func (x *index) add(word []byte) {
	if len(word) == 0 {
		return
	}
	id, ok := x.ids[string(word)]
	if !ok {
		id = len(x.words)
		x.words, x.counts = append(x.words, string(word)), append(x.counts, 0)
		x.ids[x.words[id]] = id
	}
	x.counts[id]++
	x.total++
}

// take copies the index, using room if that is enough. Its task must be stopped.
func (x *index) take(room []int64) snapshot {
	return snapshot{x.words, append(room[:0], x.counts...), x.total}
}

// check fails if the snapshot was taken in the middle of an update.
func (s snapshot) check() error {
	var sum int64
	for _, n := range s.counts {
		sum += n
	}
	if sum != s.total || len(s.counts) != len(s.words) {
		return fmt.Errorf("a snapshot's %d counts for %d words add up to %d, not %d", len(s.counts), len(s.words), sum, s.total)
	}
	return nil
}

type entry struct {
	word  string
	count int64
}

// rank returns all words, the most frequent first.
func rank(w *safepoint.Worker, snapshots []snapshot) []entry {
	var entries []entry
	at := map[string]int{}
	for _, s := range snapshots {
		for id, word := range s.words {
			w.Poll()
			if i, ok := at[word]; ok {
				entries[i].count += s.counts[id]
			} else {
				at[word] = len(entries)
				entries = append(entries, entry{word, s.counts[id]})
			}
		}
	}
	// The library's sort cannot poll, so a checkpoint has to wait for it. That is left
	// in to be seen: inside w.Blocking it would delay nobody.
	slices.SortFunc(entries, func(a, b entry) int {
		if a.count != b.count {
			return cmp.Compare(b.count, a.count)
		}
		return cmp.Compare(a.word, b.word)
	})
	return entries
}
