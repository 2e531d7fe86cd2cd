package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyLoopbackAddressesParse(t *testing.T) {
	for text, valid := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:80": true, "localhost:80": true,
		":80": false, "0.0.0.0:80": false, "192.0.2.1:80": false, "ledger.invalid:80": false, "127.0.0.1": false,
	} {
		assert.Equal(t, valid, new(loopback).UnmarshalText([]byte(text)) == nil, text)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-accounts 1":                  "-accounts",
		"-straggle -1s":                "-straggle",
		"-checkpoint-timeout 0":        "-checkpoint-timeout",
		"-record=false -record-dir d":  "-record-dir",
		"-record-settings ledger.sve":  `the nearest is "ledger.save"`,
		"-trace-settings *:treshold=1": "-trace-settings",
		"lode":                         `"lode"`,
	} {
		var stderr strings.Builder
		_, err := parseConfig(strings.Fields(args), &stderr)
		require.ErrorIs(t, err, errUsage, args)
		assert.Contains(t, stderr.String(), want)
	}
	for _, args := range []string{"-requests 0", "-requests 100000001", "-duration 0", "-duration 11m", "-clients 0", "-clients 1025"} {
		_, err := parseLoad(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, strings.Fields(args)[0]+" must be")
	}
}
