package analysis

import "github.com/fermata-go/fermata/internal/analysis/critical"

// A callPhase is a wait inside a library's call that is not for the peer's answer.
type callPhase struct {
	cause       Cause
	words, next string
}

var (
	streamPhase  = callPhase{Pool, "for a free stream on its HTTP/2 connection", "Find the long calls or streams that fill the connection's MaxConcurrentStreams, and give them a connection of their own."}
	windowPhase  = callPhase{SlowCall, "for the other end to take what was sent before", "Look at whoever reads at the other end: HTTP/2's flow control held the data back."}
	connectPhase = callPhase{SlowCall, "to connect", "Find why connecting is slow, and keep connections open between calls."}
)

// callPhases are by the function that waits. Of several in a stack, the innermost counts.
var callPhases = map[string]callPhase{
	"google.golang.org/grpc/internal/transport.(*http2Client).NewStream": streamPhase,
	"google.golang.org/grpc/internal/transport.(*writeQuota).get":        windowPhase,
	"google.golang.org/grpc.(*pickerWrapper).pick":                       connectPhase,

	"net/http.(*http2ClientConn).awaitOpenSlotForStreamLocked":           streamPhase,
	"net/http/internal/http2.(*ClientConn).awaitOpenSlotForStreamLocked": streamPhase,
	"golang.org/x/net/http2.(*ClientConn).awaitOpenSlotForStreamLocked":  streamPhase,
	"net/http.(*http2clientStream).awaitFlowControl":                     windowPhase,
	"net/http/internal/http2.(*clientStream).awaitFlowControl":           windowPhase,
	"golang.org/x/net/http2.(*clientStream).awaitFlowControl":            windowPhase,

	"net.(*Dialer).DialContext":           connectPhase,
	"net.(*Resolver).lookupIPAddr":        {SlowCall, "for a name to be resolved", "Look at the DNS server, and keep connections open between calls."},
	"crypto/tls.(*Conn).handshakeContext": {SlowCall, "for a TLS handshake", connectPhase.next},
	"net/http.(*connReader).Read":         {SlowCall, "for its own client to send the request's body", "The client was slow, not the service: limit it with http.Server's ReadTimeout."},
	"net/http.checkConnErrorWriter.Write": {SlowCall, "for its own client to take the response", "The client was slow, not the service: limit it with http.Server's WriteTimeout."},
}

// phaseOf returns the phase that most of a call's time was in, and reports false if that was the wait for its answer.
func phaseOf(f *critical.Finding) (callPhase, bool) {
	for _, s := range f.Through {
		for _, frame := range s.Frames {
			if phase, known := callPhases[frame.Function]; known {
				return phase, true
			}
		}
	}
	return callPhase{}, false
}
