//go:build unix

package token

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// openFlags open a file for reading, follow no link and wait for no pipe.
const openFlags = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// usualPlaces depends on no variable, since a service and a shell seldom have the same ones.
func usualPlaces() []string {
	if runtime.GOOS == "linux" {
		// Unlike /tmp, /dev/shm is shared with a systemd unit that has PrivateTmp, and can be
		// written in a container whose root is read-only.
		return []string{"/dev/shm", "/tmp"}
	}
	return []string{"/tmp"}
}

func checkPrivate(path string, info fs.FileInfo, user int) error {
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != user {
		return fmt.Errorf("%s belongs to user %d, not %d", path, owner, user)
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return fmt.Errorf("%s is open to other users, with mode %#o", path, mode)
	}
	return nil
}
