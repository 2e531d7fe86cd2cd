//go:build !unix

package recording_test

func child(string, string) {}
