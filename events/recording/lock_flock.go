//go:build unix && !aix && !solaris

package recording

import (
	"errors"
	"os"
	"syscall"
)

// markInUse locks f until it is closed or the process ends. On a file system with no locks the file
// may be deleted under its writer, which then begins another.
func markInUse(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func removeUnlessInUse(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return errInUse
	}
	return os.Remove(path)
}
