package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// isTrustedListener reports whether conn leads to a port of this machine on which only users who
// can read the token listen: root, the token's owner and this user. Only Linux can tell.
func isTrustedListener(conn net.Conn, tokenOwner int) bool {
	local, remote := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	if !remote.IP.IsLoopback() && !remote.IP.Equal(local.IP) {
		return false
	}
	var owners []string
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false
		}
		owners = append(owners, listenerOwners(string(table), remote.Port)...)
	}
	trusted := []string{"0", strconv.Itoa(tokenOwner), strconv.Itoa(os.Geteuid())}
	isStranger := func(owner string) bool { return !slices.Contains(trusted, owner) }
	return len(owners) > 0 && !slices.ContainsFunc(owners, isStranger)
}

// listenerOwners returns the ids of the users who listen on port, given a table of Linux's sockets.
func listenerOwners(table string, port int) (owners []string) {
	const (
		addressColumn, stateColumn, ownerColumn = 1, 3, 7
		listening                               = "0A"
	)
	suffix := fmt.Sprintf(":%04X", port)
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		if len(columns) > ownerColumn && columns[stateColumn] == listening && strings.HasSuffix(columns[addressColumn], suffix) {
			owners = append(owners, columns[ownerColumn])
		}
	}
	return owners
}
