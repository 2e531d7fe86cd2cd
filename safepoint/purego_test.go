//go:build purego

package safepoint_test

const labelsAreRead = false
