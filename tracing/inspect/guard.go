package inspect

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/token"
)

// passHeader holds a browser's ticket or session. A cookie would also be sent to every other
// port of the host, and with the requests of other sites' pages.
const passHeader = "Fermata-Pass"

var crossOrigin http.CrossOriginProtection

// fromAnotherOrigin reports whether a page of another origin made r. Such a page may link to
// the live page, but no more.
func fromAnotherOrigin(r *http.Request, forPage bool) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); !forPage && (site == "cross-site" || site == "same-site") {
		return true
	}
	// Over plain HTTP the check compares Origin with Host, which a proxy may have rewritten. A
	// request with a pass needs no such check, since a browser lets no other origin add a header.
	return r.Header.Get(passHeader) == "" && crossOrigin.Check(r) != nil
}

// admit reports whether r may have what it names. If not, it has answered r.
func (h *handler) admit(w http.ResponseWriter, r *http.Request, name string) bool {
	// A session allows everything, so the host's function, which may allow less, cannot start one.
	if name != "ticket" && name != "session" && h.authorized != nil && h.authorized(r) {
		return true
	}
	t, err := h.token()
	if err != nil {
		http.Error(w, "not authorized, and the service has no token: "+err.Error(), http.StatusForbidden)
		return false
	}
	var admitted bool
	switch pass := r.Header.Get(passHeader); {
	case name == "session":
		admitted = h.passes.accept(ticket, t, pass)
	case name != "ticket" && h.passes.accept(session, t, pass):
		admitted = true
	default:
		admitted = hasBearer(r, t) || h.hasSignature(w, r, name, t)
	}
	if !admitted {
		h.askForToken(w, t)
	}
	return admitted
}

func hasBearer(r *http.Request, t token.Token) bool {
	scheme, credential, _ := strings.Cut(strings.TrimSpace(r.Header.Get("Authorization")), " ")
	return strings.EqualFold(scheme, "Bearer") && t.Matches(credential)
}

// hasSignature reports whether the command signed r. It leaves r's body to be read again.
func (h *handler) hasSignature(w http.ResponseWriter, r *http.Request, name string, t token.Token) bool {
	signature := r.Header.Get(token.SignatureHeader)
	if signature == "" {
		return false
	}
	signed := token.Request{Challenge: r.Header.Get(token.ChallengeHeader), Method: r.Method, Name: name, Query: r.URL.Query()}
	if r.Method == http.MethodPost {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(clientTime)) // not every server can
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, token.MaxBody))
		if err != nil {
			return false
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		signed.Body = string(body)
	}
	matches := token.Equal(signature, t.SignRequest(signed))
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok && !matches {
		signed.Address = local.String()
		matches = token.Equal(signature, t.SignRequest(signed))
	}
	return matches && h.passes.accept(challenge, t, signed.Challenge)
}

func (h *handler) askForToken(w http.ResponseWriter, t token.Token) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="fermata"`)
	w.Header().Set(token.ChallengeHeader, h.passes.issue(challenge, t))
	place := "the service's " + token.Variable
	if t.File != "" {
		w.Header().Set(token.FileHeader, t.File)
		place = t.File + " on the service's machine"
	}
	http.Error(w, fmt.Sprintf(`not authorized: this page needs the token in %s.
To let a browser in, run "fermata open URL". Other clients send "Authorization: Bearer TOKEN".`, place), http.StatusUnauthorized)
}

// givePass answers an admitted request for a ticket or a session.
func (h *handler) givePass(w http.ResponseWriter, kind passKind) {
	t, err := h.token()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, h.passes.issue(kind, t)) // a client that has gone needs no telling
}
