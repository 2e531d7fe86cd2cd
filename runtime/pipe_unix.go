//go:build unix

package runtime

import (
	"os"
	"syscall"
	"time"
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
	p.conn, err = r.SyscallConn()
	if err != nil {
		p.close()
		return nil
	}
	return p
}

// roundTrip sends a byte and waits in the poller for it, though it is there at once.
// It reports whether the poller was reached in time, and whether the pipe is still good.
func (p *pipe) roundTrip(limit time.Duration) (polled, reusable bool) {
	p.written = false
	err := p.r.SetReadDeadline(time.Now().Add(limit))
	if err != nil {
		return false, false
	}
	err = p.conn.Read(p.step)
	if err == nil || !p.written {
		return err == nil, p.err == nil
	}
	err = p.conn.Control(p.drain)
	return false, err == nil && p.err == nil
}

func (p *pipe) drain(fd uintptr) { _, p.err = syscall.Read(int(fd), p.buf[:]) }

func (p *pipe) advance(fd uintptr) (done bool) {
	if !p.written {
		p.written = true
		_, p.err = p.w.Write(p.buf[:])
		return p.err != nil
	}
	p.drain(fd)
	return true
}

func (p *pipe) close() {
	_, _ = p.r.Close(), p.w.Close() // nothing in it matters
}
