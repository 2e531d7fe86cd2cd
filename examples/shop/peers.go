package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	// quick is how long a healthy peer takes.
	quick = time.Millisecond
	// delayHeader tells the HTTP peer how long to take.
	delayHeader = "Shop-Delay"
)

// peers is the process that plays the database and every HTTP service. Its input is the shop's log.
type peers struct {
	*child
	url, databaseAddr string
}

func startPeers() (*peers, error) {
	c, err := startChild("peers")
	if err != nil {
		return nil, err
	}
	p := &peers{child: c}
	_, err = fmt.Fscanln(c.stdout, &p.url, &p.databaseAddr)
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("starting the peers: %w", err)
	}
	return p, nil
}

func runPeers() error {
	web, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	database, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%v %v\n", web.Addr(), database.Addr())
	ended := make(chan error)
	go func() { ended <- http.Serve(web, http.HandlerFunc(answerCall)) }()
	go func() { ended <- serveDatabase(database) }()
	go func() { ended <- collectLog() }()
	return <-ended
}

func answerCall(w http.ResponseWriter, r *http.Request) {
	delay, _ := time.ParseDuration(r.Header.Get(delayHeader)) // no header means no delay
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
	}
	if r.URL.Query().Has("overloaded") {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, "{}")
}

func serveDatabase(listener net.Listener) error {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		go answerStatements(socket)
	}
}

func answerStatements(socket net.Conn) {
	defer socket.Close()
	for statements := bufio.NewScanner(socket); statements.Scan(); {
		var delay time.Duration
		_, err := fmt.Sscan(statements.Text(), &delay)
		if err != nil {
			return
		}
		time.Sleep(delay)
		fmt.Fprintln(socket, "done")
	}
}

// collectLog reads the log at up to 400 kB a second, until it ends.
func collectLog() error {
	buffer := make([]byte, 4<<10)
	for {
		_, err := os.Stdin.Read(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
