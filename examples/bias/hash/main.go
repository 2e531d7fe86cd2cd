// Hash builds random strings and hashes them, in a loop in main. A sampler that looks only
// at safe points gives all of the time to main itself.
package main

import (
	"crypto/sha512"
	"math/rand/v2"

	"github.com/fermata-go/fermata/examples/bias/demo"
)

func randomString(n int) string {
	letters := make([]byte, n)
	for i := range letters {
		letters[i] = 'a' + byte(rand.IntN(26))
	}
	return string(letters)
}

func main() {
	w, more := demo.Start("hash")
	for more() {
		sha512.Sum512([]byte(randomString(10_000)))
		w.Poll()
	}
}
