package inspect

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/token"
)

// A passKind is one use of a pass: a text that a handler gives out and later recognizes.
type passKind struct {
	name      string
	lifetime  time.Duration
	singleUse bool
}

var (
	// A challenge is given to anyone, and allows nothing until it is signed with the token.
	challenge = passKind{name: "challenge", lifetime: time.Minute, singleUse: true}
	// A ticket is in the link that "fermata open" makes. The page exchanges it for a session.
	ticket = passKind{name: "ticket", lifetime: 5 * time.Minute, singleUse: true}
	// A session is kept by one browser tab, which sends it with each request.
	session = passKind{name: "session", lifetime: 12 * time.Hour}
)

// passes issues and checks the passes of one handler. A pass carries its own expiry and
// signature, so a stranger who asks for challenges takes no memory. A new token ends every pass.
type passes struct {
	// key is random and never leaves the process. Without it a pass would be good at every service
	// that has the same token, and a stranger could test guesses of the token against a challenge.
	key string

	mu    sync.Mutex
	spent map[string]time.Time // each single-use pass that was accepted, and when it expires
}

func newPasses() *passes {
	return &passes{key: rand.Text(), spent: map[string]time.Time{}}
}

func (p *passes) issue(kind passKind, t token.Token) string {
	expiry := strconv.FormatInt(time.Now().Add(kind.lifetime).Unix(), 10)
	return p.format(kind, t, expiry, rand.Text())
}

func (p *passes) format(kind passKind, t token.Token, expiry, id string) string {
	return fmt.Sprintf("%s.%s.%s", expiry, id, t.Sign(kind.name, p.key, expiry, id))
}

// accept reports whether pass is good, and spends it if it is for a single use.
func (p *passes) accept(kind passKind, t token.Token, pass string) bool {
	parts := strings.SplitN(pass, ".", 3)
	if len(parts) != 3 || !token.Equal(pass, p.format(kind, t, parts[0], parts[1])) {
		return false
	}
	seconds, _ := strconv.ParseInt(parts[0], 10, 64) // issue wrote it
	expiry := time.Unix(seconds, 0)

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now() // read under the lock, so that no pass is both forgotten and still in time
	maps.DeleteFunc(p.spent, func(_ string, expiry time.Time) bool { return now.After(expiry) })
	if _, spent := p.spent[pass]; spent || now.After(expiry) {
		return false
	}
	if kind.singleUse {
		p.spent[pass] = expiry
	}
	return true
}
