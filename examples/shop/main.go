// Shop is an ordinary HTTP service in which a flag plants a cause of slow requests.
// It loads itself, and prints what "fermata explain" makes of the recording. It needs Unix.
//
//	go run . -cause help
//	go run . -cause mutex
//	go run . -cause db-pool,retries -o shop.fermata
//	go run . -cause mutex -serve 127.0.0.1:8081
//	go run . -serve 127.0.0.1:8080 -prices http://127.0.0.1:8081
//
// The shop calls fermata.Start and mounts the live page. It declares none of its waits, and only
// the cause "checkpoint" uses a safepoint. Its peers and the load generator are child processes,
// so that their goroutines are not in its trace.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

type config struct {
	causes  []cause
	output  string   // where to keep the recording, if anywhere
	serve   string   // the address to serve at, or empty to run the demonstration
	prices  string   // the price service's URL, or empty for the shop's own peer
	fermata []string // the fermata command
}

func main() {
	err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run() error {
	if role := os.Getenv(roleVariable); role != "" {
		return runChild(role)
	}
	c := config{fermata: []string{"go", "tool", "fermata"}}
	names := flag.String("cause", "none", "plant the causes with these `NAMES`, with commas between; help lists them")
	flag.StringVar(&c.output, "o", "", "keep the recording in `FILE`")
	flag.StringVar(&c.serve, "serve", "", "only serve at `ADDR`, with the causes planted, until interrupted")
	flag.Func("prices", "use the shop at `URL` as the price service", func(text string) error {
		c.prices = strings.TrimRight(strings.TrimSpace(text), "/")
		u, err := url.Parse(c.prices)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("want a URL such as http://127.0.0.1:8081")
		}
		return nil
	})
	flag.Func("fermata", "run the fermata command at `PATH` (default: go tool fermata)", func(path string) error {
		c.fermata = []string{path}
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; name causes as in -cause mutex,retries", flag.Arg(0))
	}
	if strings.EqualFold(strings.TrimSpace(*names), "help") {
		for _, cause := range allCauses {
			fmt.Printf("%-13s %-12s %s\n", cause.name, cause.path, cause.about)
		}
		return nil
	}
	var err error
	c.causes, err = parseCauses(*names)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runService(ctx, c)
}
