//go:build !unix

package token

import (
	"io/fs"
	"os"
)

const openFlags = os.O_RDONLY

func usualPlaces() []string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return nil
	}
	return []string{dir}
}

// checkPrivate has no owner or mode to check. On Windows the file inherits the access list of
// the user's profile, which keeps other users out.
func checkPrivate(string, fs.FileInfo, int) error { return nil }
