// Package stats holds what metrics and the live page read.
//
// A [Histogram] counts what the library does at the source, where no threshold or full buffer can
// leave anything out. A [Status] is what the process's synchronizers and runtimes are doing now.
// Reading either changes nothing in the library, and answers during a pause.
package stats
