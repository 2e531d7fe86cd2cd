//go:build !unix

package main

import "io/fs"

// hasOtherNames assumes that a file has several hard links, since its FileInfo does not say.
func hasOtherNames(fs.FileInfo) bool { return true }
