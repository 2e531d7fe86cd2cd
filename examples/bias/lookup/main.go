// Lookup follows random links through a table that is larger than any cache. A sampler that
// looks only at safe points shows time in lookUp that none of its real work explains.
package main

import (
	"github.com/fermata-go/fermata/examples/bias/demo"
	"github.com/fermata-go/fermata/safepoint"
)

const size = 1 << 26

var table = func() []uint32 {
	table := make([]uint32, size)
	for i := range table {
		table[i] = (uint32(i)*1664525 + 1013904223) % size // one cycle through all of it
	}
	return table
}()

//go:noinline
func lookUp(w *safepoint.Worker, at uint32) uint32 {
	for range 2000 {
		at = table[table[table[table[at%size]%size]%size]%size] // the look-up line
	}
	w.Poll()
	return at
}

func main() {
	w, more := demo.Start("lookup")
	for at := uint32(0); more(); {
		at = lookUp(w, at)
	}
}
