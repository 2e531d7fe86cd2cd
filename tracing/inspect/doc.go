// Package inspect is the live page: workers and their states, the operation in progress and
// whom it waits for, and the report of the current recording.
//
//	mux.Handle("/debug/fermata/", inspect.Handler(rec))
//
// Importing it registers nothing. It finds the process's synchronizers by itself, takes no
// part in their safepoints, and so answers during a pause. Below its prefix it serves
//
//	GET  recording   a dump, for curl or the fermata command
//	GET  report      the dump's report, as one file
//	GET  status      what the page shows, as JSON
//	GET  settings    what is being recorded
//	POST settings    changes that to the request's body; ?for=5m undoes it after that long
//
// A recording holds stacks and whatever the service puts in its events. So by default only
// requests from this machine are served, and none that a proxy has passed on; see
// [WithAuthorization].
package inspect
