// Package helper is called from another package.
package helper

import (
	"os"

	"github.com/fermata-go/fermata/safepoint"
)

func Step(w *safepoint.Worker) { step(w) }

func step(w *safepoint.Worker) { w.Poll() }

func Plain() {}

func Save(path string) error { return save(path) }

func save(path string) error { return os.WriteFile(path, nil, 0o600) }
