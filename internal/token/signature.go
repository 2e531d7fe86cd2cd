package token

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
)

// The command first asks without the token. The service refuses with a challenge, and the command
// asks again with that challenge and a signature. Neither uses the Authorization header, which
// stays free for the host's own scheme and for a proxy's.
const (
	// ChallengeHeader holds a text that one handler accepts, once and for a short time.
	ChallengeHeader = "Fermata-Challenge"
	// FileHeader, in a refusal, holds the path of the service's token if that is in a file.
	FileHeader = "Fermata-Token-File"
	// SignatureHeader holds the result of [Token.SignRequest].
	SignatureHeader = "Fermata-Signature"
	// MaxBody is the size of the largest body that a service reads to check a signature.
	MaxBody = 1 << 20
)

// A Request is all that a signature allows.
type Request struct {
	Challenge string
	// Address is the IP address and port that the command connected to. The signature is then good
	// only at a service that listens there, so whoever passes it on gains nothing. It is "" if
	// the request may pass through a proxy.
	Address string
	Method  string
	// Name is the last element of the path, since a proxy may change the rest.
	Name  string
	Query url.Values
	Body  string
}

// SignRequest returns a text that only a holder of the token can make for r.
func (t Token) SignRequest(r Request) string {
	return t.Sign("request", r.Challenge, r.Address, r.Method, r.Name, r.Query.Encode(), r.Body)
}

// Sign returns a text that only a holder of the token can make for this purpose and these parts.
func (t Token) Sign(purpose string, parts ...string) string {
	mac := hmac.New(sha256.New, []byte(t.secret))
	for _, part := range append([]string{purpose}, parts...) {
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(mac.Sum(nil))
}
