//go:build unix

package runtime

import (
	"os"
	"syscall"
)

type pipe struct {
	r, w    *os.File
	conn    syscall.RawConn
	step    func(fd uintptr) bool // p.advance, bound once
	written bool
	err     error
	buf     [1]byte
}

// openPipe returns nil if the process is out of files. Sockets then wait as they
// would without it, and the next slice tries again.
func openPipe() *pipe {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	p := &pipe{r: r, w: w}
	p.step = p.advance
	if p.conn, err = r.SyscallConn(); err != nil {
		p.close()
		return nil
	}
	return p
}

// roundTrip sends a byte and waits in the poller for it, though it is there at once.
func (p *pipe) roundTrip() bool {
	p.written = false
	return p.conn.Read(p.step) == nil && p.err == nil
}

func (p *pipe) advance(fd uintptr) (done bool) {
	if !p.written {
		p.written = true
		_, p.err = p.w.Write(p.buf[:])
		return p.err != nil
	}
	_, p.err = syscall.Read(int(fd), p.buf[:])
	return true
}

func (p *pipe) close() {
	_, _ = p.r.Close(), p.w.Close() // nothing in it matters
}
