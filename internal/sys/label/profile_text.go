package label

import (
	"bytes"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// takeText is [Take] by way of the profile's text, which Go does not promise to keep as it is.
func takeText(taken func()) *Snapshot {
	p := &parser{snapshot: newSnapshot()}
	_ = pprof.Lookup("goroutine").WriteTo(&notifyingWriter{p, taken}, 1) // fails only if p does
	return p.snapshot
}

// A parser reads the profile's text as it is written, without keeping it. It needs
// two kinds of line:
//
//	3 @ 0x4711 0x4812
//	# labels: {"fermata.worker":"7", "tenant":"a"}
type parser struct {
	snapshot *Snapshot
	partial  []byte // the start of a line

	count     int // from the last line of the first kind
	addresses string
}

func (p *parser) Write(b []byte) (int, error) {
	for line := range bytes.Lines(b) {
		p.partial = append(p.partial, line...)
		if line[len(line)-1] == '\n' {
			p.line(p.partial)
			p.partial = p.partial[:0]
		}
	}
	return len(b), nil
}

func (p *parser) line(line []byte) {
	if labels, ok := bytes.CutPrefix(line, []byte("# labels: ")); ok {
		addresses := p.addresses
		g := &group{p.count, sync.OnceValues(func() (*stack.Stack, bool) { return parseStack(addresses) })}
		p.snapshot.add(g, func(key string) string { return valueIn(labels, key) })
	} else if count, addresses, ok := bytes.Cut(line, []byte(" @ ")); ok && line[0] != '#' {
		p.count, _ = strconv.Atoi(string(count))
		p.addresses = string(addresses)
	}
}

// valueIn cannot be misled by the host's labels, in which quotes are escaped.
func valueIn(labels []byte, key string) string {
	_, rest, _ := bytes.Cut(labels, []byte(`"`+key+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

func parseStack(text string) (s *stack.Stack, truncated bool) {
	var addresses []uintptr
	var address uint64
	for word := range strings.FieldsSeq(text) {
		address, _ = strconv.ParseUint(word, 0, 64) // 0 names no frame
		addresses = append(addresses, uintptr(address))
	}
	return stack.FromAddresses(addresses, stack.TrimNothing), runtime.FuncForPC(uintptr(address)).Name() != "runtime.goexit"
}
