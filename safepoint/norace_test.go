//go:build !race

package safepoint_test

const raceDetector = false
