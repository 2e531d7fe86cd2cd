//go:build !unix || aix || solaris

package recording

import (
	"errors"
	"io/fs"
	"os"
)

// markInUse does nothing, since Windows itself refuses to delete a file that is open.
func markInUse(*os.File) {}

func removeUnlessInUse(path string) error {
	if err := os.Remove(path); err == nil || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errInUse
}
