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
//	POST ticket      a ticket, which lets one browser in
//	POST session     exchanges a ticket for a browser's session
//
// A recording holds stacks and whatever the service puts in its events. So a request needs a
// token, wherever it is from: the value of FERMATA_TOKEN, of 16 characters or more, or else a
// random one in a file that only the process's user can read. The fermata command finds that
// file by itself, "fermata open URL" lets a browser in, and other clients send the header
// "Authorization: Bearer TOKEN". See also [WithAuthorization], and docs/inspecting.md.
package inspect
