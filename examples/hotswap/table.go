package main

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/exp/mmap"
)

const entries = 1 << 16

// A table is a file of numbers, mapped into memory. The garbage collector knows
// nothing of who is reading it, and a read during or after its Close is a fault.
type table struct {
	version uint64
	file    *mmap.ReaderAt
}

// entry is what a table holds at an index, so that readers can check what they get.
func entry(version, index uint64) uint64 { return version*entries + index }

// newTable writes a table to a file in dir, and maps it.
func newTable(dir string, version uint64) (*table, error) {
	data := make([]byte, 0, 8*entries)
	for i := range uint64(entries) {
		data = binary.LittleEndian.AppendUint64(data, entry(version, i))
	}
	f, err := os.CreateTemp(dir, "table")
	if err != nil {
		return nil, err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Close())
	if err != nil {
		return nil, err
	}
	file, err := mmap.Open(f.Name())
	_ = os.Remove(f.Name()) // where a mapped file cannot be removed, it goes with dir
	return &table{version, file}, err
}

func (t *table) lookUp(index uint64) (uint64, error) {
	var b [8]byte
	_, err := t.file.ReadAt(b[:], int64(8*index))
	return binary.LittleEndian.Uint64(b[:]), err
}
