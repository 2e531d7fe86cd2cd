package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/fermata-go/fermata/events"
)

const maxAccounts = 10_000_000

var defaultAddr = loopback{netip.MustParseAddrPort("127.0.0.1:8080")}

// errUsage marks a mistake on the command line, which has been printed already.
var errUsage = errors.New("usage")

type config struct {
	addr              loopback
	dataDir           string
	accounts          int
	checkpointEvery   time.Duration
	checkpointTimeout time.Duration
	compactEvery      time.Duration
	straggle          time.Duration
	shutdownTimeout   time.Duration

	record, trace                 bool
	recordSettings, traceSettings events.Settings
	recordDir                     string
}

func parseConfig(args []string, stderr io.Writer) (c config, err error) {
	recorded, err1 := events.ParseSettings("default")
	traced, err2 := events.ParseSettings("*, task.run:off")
	nothing, err3 := events.ParseSettings("*:off")
	if err := errors.Join(err1, err2, err3); err != nil {
		return c, err
	}
	f := flag.NewFlagSet("ledger (see also: ledger load -h)", flag.ContinueOnError)
	f.TextVar(&c.addr, "addr", defaultAddr, "the loopback `address` to listen on; port 0 picks a free one")
	f.StringVar(&c.dataDir, "data", "ledger-data", "the checkpoint's `directory`")
	f.IntVar(&c.accounts, "accounts", 10_000, "how many accounts there are")
	f.DurationVar(&c.checkpointEvery, "checkpoint-every", time.Second, "the gap between checkpoints; 0 for none but those asked for, and the last")
	f.DurationVar(&c.checkpointTimeout, "checkpoint-timeout", 10*time.Second, "how long a checkpoint waits for stragglers")
	f.DurationVar(&c.compactEvery, "compact-every", time.Second, "the gap between compactions; 0 for none")
	f.DurationVar(&c.straggle, "straggle", 0, "make each compaction compute for this long without a poll")
	f.DurationVar(&c.shutdownTimeout, "shutdown-timeout", 5*time.Second, "how long each step of shutting down may wait")
	f.BoolVar(&c.record, "record", true, "record events in the flight recorder")
	f.TextVar(&c.recordSettings, "record-settings", recorded, "the `events` to record")
	f.StringVar(&c.recordDir, "record-dir", "", "stream the recording to this `directory` too")
	f.BoolVar(&c.trace, "trace", true, "turn Fermata's events into OpenTelemetry's spans and metrics")
	f.TextVar(&c.traceSettings, "trace-settings", traced, "the `events` that become spans")
	err = parse(f, args, stderr, func() error {
		switch {
		case c.accounts < 2 || c.accounts > maxAccounts:
			return fmt.Errorf("-accounts must be from 2 to %d", maxAccounts)
		case min(c.checkpointEvery, c.compactEvery, c.straggle) < 0:
			return errors.New("-checkpoint-every, -compact-every and -straggle must not be negative")
		case min(c.checkpointTimeout, c.shutdownTimeout) <= 0:
			return errors.New("-checkpoint-timeout and -shutdown-timeout must be positive")
		case c.recordDir != "" && !c.record:
			return errors.New("-record-dir needs the recorder, which -record=false turns off")
		}
		return errors.Join(c.recordSettings.Check(), c.traceSettings.Check())
	})
	if !c.record {
		c.recordSettings = nothing
	}
	if !c.trace {
		c.traceSettings = nothing
	}
	return c, err
}

// parse reads args, and then prints what check finds as package flag prints its own errors.
func parse(f *flag.FlagSet, args []string, stderr io.Writer, check func() error) error {
	f.SetOutput(stderr)
	if err := f.Parse(args); err != nil {
		return errors.Join(errUsage, err)
	}
	err := check()
	if f.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", f.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(stderr, err)
		return errors.Join(errUsage, err)
	}
	return nil
}

// A loopback is an address on this machine. The service has no authentication, and the
// load generator is for this service alone, so neither takes any other.
type loopback struct{ netip.AddrPort }

func (l *loopback) UnmarshalText(text []byte) error {
	s := string(text)
	if port, ok := strings.CutPrefix(s, "localhost:"); ok {
		s = "127.0.0.1:" + port // a resolver could answer anything
	}
	addr, err := netip.ParseAddrPort(s)
	if err != nil || !addr.Addr().IsLoopback() {
		return fmt.Errorf("want a loopback address and a port, such as %v", defaultAddr)
	}
	l.AddrPort = addr
	return nil
}
