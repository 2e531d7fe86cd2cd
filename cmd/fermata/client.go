package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/token"
)

// authorizationVariable holds the Authorization header, which on a command line others could read.
const authorizationVariable = "FERMATA_AUTHORIZATION"

// A client makes one request of a live page, and signs it if the page asks for the token. The
// token itself is never sent, and a signature is good for that request, at that service, once.
//
// A listener could still pass a service's challenge to the client and the signature back, and so
// read the answer. That is also just what a proxy does. So a signature made with a token from a
// file is good only at the address that the client connected to, unless [isTrustedListener].
type client struct {
	// onlyAt is the address that the signature named, or "" if it named none.
	onlyAt string

	mu    sync.Mutex
	first net.Conn // the first connection, whose address every later one goes to
}

// dial resolves a name only once, so that the address that is judged is the one that is used.
func (c *client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first != nil {
		address = c.first.RemoteAddr().String()
	}
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if err == nil && c.first == nil {
		c.first = conn
	}
	return conn, err
}

func (c *client) send(ctx context.Context, method string, u *url.URL, body string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, u.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	if authorization := strings.TrimSpace(os.Getenv(authorizationVariable)); authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	sender := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: c.dial, DisableKeepAlives: true, ForceAttemptHTTP2: true},
		Timeout:   5 * time.Minute,
		// A redirect would turn a change of settings into a reading of them, and seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return sender.Do(request)
}

func (c *client) do(ctx context.Context, method string, u *url.URL, body string) (*http.Response, error) {
	response, err := c.send(ctx, method, u, body, http.Header{})
	if err != nil || !asksForToken(response) {
		return response, err
	}
	response.Body.Close()
	t, err := findToken(response.Header.Get(token.FileHeader))
	if err != nil {
		return nil, fmt.Errorf("%s: not authorized: %w", u.Redacted(), err)
	}
	c.mu.Lock()
	conn := c.first
	c.mu.Unlock()
	if t.File != "" && !isTrustedListener(conn, t.Owner) {
		c.onlyAt = conn.RemoteAddr().String()
	}
	challenge := response.Header.Get(token.ChallengeHeader)
	signature := t.SignRequest(token.Request{Challenge: challenge, Address: c.onlyAt, Method: method, Name: path.Base(u.Path), Query: u.Query(), Body: body})
	response, err = c.send(ctx, method, u, body, http.Header{token.ChallengeHeader: {challenge}, token.SignatureHeader: {signature}})
	if err != nil || !asksForToken(response) {
		return response, err
	}
	response.Body.Close()
	return nil, fmt.Errorf("%s: not authorized: %s", u.Redacted(), c.whyRefused(t))
}

func asksForToken(response *http.Response) bool {
	return response.StatusCode == http.StatusUnauthorized && response.Header.Get(token.ChallengeHeader) != ""
}

// findToken returns the token for a service that keeps its own in file, or in no file if that is "".
func findToken(file string) (token.Token, error) {
	t, set, err := token.FromEnvironment()
	if set {
		return t, err
	}
	if file == "" {
		return t, fmt.Errorf("set %s to the value that the service was started with", token.Variable)
	}
	t, err = token.FromFile(file)
	if err != nil {
		return t, fmt.Errorf("%w; run this on the service's machine as its user or as root, or set %s to the content of %s there", err, token.Variable, file)
	}
	return t, nil
}

func (c *client) whyRefused(t token.Token) string {
	switch {
	case t.File == "":
		return token.Variable + " is not this service's token, or the URL leads to several services in turn"
	case c.onlyAt != "":
		return fmt.Sprintf("what listens on %s is not a service of this machine, nor known to be a proxy that you or root run; "+
			"give the service's own address, or, if you trust that listener, set %s to the service's token", c.onlyAt, token.Variable)
	default:
		return fmt.Sprintf("the token in %s is not this service's; if the service is on another machine or in a container, set %s to the content of that file there", t.File, token.Variable)
	}
}
