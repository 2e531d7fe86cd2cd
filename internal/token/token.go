// Package token is the secret that guards the live page: where a service keeps it, where the
// command finds it, and how the command shows that it has the token without sending it.
//
// The token is the value of FERMATA_TOKEN, or else the content of a file that all the services
// of one user share. A file for each process would keep them no further apart, since each could
// read the others' files, and every crash would leave one behind.
package token

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"os"
	"strings"
)

const (
	// Variable is the environment variable that holds the token.
	Variable = "FERMATA_TOKEN"
	// DirVariable is the environment variable that replaces the usual places of the token's file.
	DirVariable = "FERMATA_TOKEN_DIR"
	// minLength is 64 bits in hexadecimal digits, which is too many to guess over a network.
	minLength = 16
)

// A Token is a secret. The zero Token stands for none, and matches nothing.
type Token struct {
	secret string
	// File is where the token was read, or "" if it is from the environment.
	File string
	// Owner is the id of the user who owns File.
	Owner int
}

// FromEnvironment returns the token in [Variable]. A blank variable counts as not set.
func FromEnvironment() (t Token, set bool, err error) {
	secret := strings.TrimSpace(os.Getenv(Variable))
	if secret == "" {
		return Token{}, false, nil
	}
	if len(secret) < minLength {
		return Token{}, true, fmt.Errorf("%s is too short; set it to at least %d random characters, such as the output of \"openssl rand -hex 16\"", Variable, minLength)
	}
	return Token{secret: secret}, true, nil
}

// Matches reports whether text is the token, in a time that tells nothing about the token.
func (t Token) Matches(text string) bool {
	return t.secret != "" && Equal(t.secret, strings.TrimSpace(text))
}

// Equal compares two secrets in a time that tells nothing about where they differ.
func Equal(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(sumA[:], sumB[:]) == 1
}
