//go:build unix

// Soak mixes every feature with every fault for a stated time, and checks what must hold throughout.
//
//	go run ./internal/test/soak -for 20m
//
// It runs a service as a child process, which it freezes, kills and restarts. The service
// checks itself: see service.go and docs/reliability.md.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/fermata-go/fermata/events/recording"
)

func main() {
	length := flag.Duration("for", time.Minute, "how long to run")
	seed := flag.Uint64("seed", rand.Uint64(), "of the faults' times")
	dir := flag.String("service", "", "be the service, with its files in this directory")
	flag.Parse()
	if *dir != "" {
		serve(*dir, *length)
		return
	}
	log.Printf("seed %d", *seed)
	if err := supervise(*length, rand.New(rand.NewPCG(*seed, 0))); err != nil {
		log.Fatal(err)
	}
	log.Print("passed")
}

// supervise kills the service again and again for the first quarter of the time, and then
// lets one live long enough for a leak to show.
func supervise(length time.Duration, random *rand.Rand) error {
	dir, err := os.MkdirTemp("", "fermata-soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kills := 0
	for end := time.Now().Add(length / 4); time.Now().Before(end); kills++ {
		life := 2*time.Second + time.Duration(random.Int64N(int64(3*time.Second)))
		if err := runService(dir, life, true, random); err != nil {
			return err
		}
		if err := readRecordings(dir); err != nil {
			return err
		}
	}
	log.Printf("killed and restarted %d times", kills)
	return errors.Join(runService(dir, length*3/4, false, random), readRecordings(dir))
}

// runService runs the service for life, freezing it now and then.
func runService(dir string, life time.Duration, kill bool, random *rand.Rand) error {
	asked := life
	if kill {
		asked += time.Hour
	}
	cmd := exec.Command(os.Args[0], "-service", dir, "-for", asked.String())
	// Through pipes, since the service's full disk would cut off a file.
	cmd.Stdout, cmd.Stderr = struct{ io.Writer }{os.Stdout}, struct{ io.Writer }{os.Stderr}
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1")
	lifeline, err := cmd.StdinPipe() // the service ends when this does
	if err != nil {
		return err
	}
	defer lifeline.Close()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	end := time.After(life)
	if !kill {
		end = time.After(life + 2*time.Minute)
	}
	for {
		select {
		case err := <-exited:
			if err != nil || kill {
				return fmt.Errorf("the service ended by itself: %s", cmd.ProcessState)
			}
			return nil
		case <-end:
			if kill {
				_ = cmd.Process.Kill()
				if err := <-exited; cmd.ProcessState.Exited() {
					return fmt.Errorf("the service ended by itself: %w", err)
				}
				return nil
			}
			_ = cmd.Process.Signal(syscall.SIGQUIT) // for its stacks
			return fmt.Errorf("the service hung: %w", <-exited)
		case <-time.After(time.Duration(random.Int64N(int64(4 * time.Second)))):
			_ = cmd.Process.Signal(syscall.SIGSTOP)
			time.Sleep(time.Duration(random.Int64N(int64(300 * time.Millisecond))))
			_ = cmd.Process.Signal(syscall.SIGCONT)
		}
	}
}

// readRecordings checks that each file on disk is whole or only stops short, and that they keep to their bound.
func readRecordings(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "stream", "*.fermata"))
	if err != nil || len(paths) == 0 {
		return errors.Join(err, errors.New("the service left no recording"))
	}
	var size int64
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		size += int64(len(file))
		for _, err := range recording.Read(bytes.NewReader(file)) {
			if err != nil && len(file) > 0 && !strings.Contains(err.Error(), "stops short") {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	if size > dirLimit {
		return fmt.Errorf("the recordings take %d bytes, past the limit of %d", size, dirLimit)
	}
	return nil
}
