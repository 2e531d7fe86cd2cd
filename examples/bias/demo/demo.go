// Package demo is what the programs of this example share.
package demo

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/safepoint"
)

// Start turns both profilers on, and enters a worker. more reports whether there is time
// left; when there is none, it has written the recording.
func Start(name string) (w *safepoint.Worker, more func() bool) {
	path := flag.String("o", name+".fermata", "write the recording to `FILE`")
	length := flag.Duration("for", 3*time.Second, "how long to run")
	flag.Parse()
	ctx := context.Background()
	settings, err := events.ParseSettings("profile")
	check(err)
	file, err := os.OpenFile(*path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	check(err)
	rec, err := recording.Start(recording.WithSettings(settings))
	check(err)
	w = safepoint.New().Register(name)
	check(w.Enter(ctx))
	end := time.Now().Add(*length)
	return w, func() bool {
		if time.Now().Before(end) {
			return true
		}
		w.Close()
		check(rec.Close(ctx))
		_, err := rec.WriteTo(file)
		check(errors.Join(err, file.Close()))
		fmt.Println("Now run: fermata profile --bias --lines", *path)
		return false
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
