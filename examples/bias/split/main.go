// Split spends 70, 20 and 10 parts of its time in three functions, of which only the last
// polls. CPU samples find those shares; a sampler at safe points finds only the last.
package main

import (
	"github.com/fermata-go/fermata/examples/bias/demo"
	"github.com/fermata-go/fermata/safepoint"
)

var state uint64 = 1

//go:noinline
func work(parts int) {
	x := state
	for range parts * 2_000_000 {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	state = x
}

func seventy() { work(70) }
func twenty()  { work(20) }

func ten(w *safepoint.Worker) {
	work(10)
	w.Poll()
}

func main() {
	w, more := demo.Start("split")
	for more() {
		seventy()
		twenty()
		ten(w)
	}
}
