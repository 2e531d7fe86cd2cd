//go:build unix

package main

import (
	"io/fs"
	"syscall"
)

// hasOtherNames reports whether a file has several hard links.
func hasOtherNames(file fs.FileInfo) bool {
	stat, ok := file.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink > 1
}
