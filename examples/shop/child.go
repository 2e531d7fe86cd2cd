package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// roleVariable makes this program one of the shop's child processes.
const roleVariable = "SHOP_CHILD_ROLE"

func runChild(role string) error {
	// A child ends when its input does. If a signal to the whole group ended it sooner,
	// it might leave the shop frozen.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	switch role {
	case "peers":
		return runPeers()
	case "load":
		return runLoad()
	case "pdf":
		time.Sleep(slow)
		return nil
	}
	return fmt.Errorf("%s=%q: there is no such role", roleVariable, role)
}

func childCommand(role string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stderr = os.Stderr
	return cmd, nil
}

// A child is a process that runs beside the shop. It ends by itself if the shop dies.
type child struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startChild(role string) (*child, error) {
	cmd, err := childCommand(role)
	if err != nil {
		return nil, err
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &child{cmd, stdin, bufio.NewReader(stdout)}, cmd.Start()
}

// stop ends the child, unless it has ended already.
func (c *child) stop() {
	_ = c.stdin.Close()
	kill := time.AfterFunc(2*time.Second, func() { _ = c.cmd.Process.Kill() })
	defer kill.Stop()
	_ = c.cmd.Wait()
}
