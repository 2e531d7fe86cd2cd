// Package snippets declares what the docs' snippets take for granted. The test appends them to this file.
package snippets

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
	"github.com/fermata-go/fermata/tracing/inspect"
)

type Query struct{ Rows int64 }

var (
	ctx                       context.Context
	f                         *fermata.Fermata
	s                         *safepoint.Synchronizer
	w                         *safepoint.Worker
	rt                        *runtime.Runtime
	rec                       *recording.Recorder
	query                     *events.Type[Query]
	exporter                  sdktrace.SpanExporter
	mux                       *http.ServeMux
	mu                        *sync.Mutex
	file, next                *os.File
	current                   atomic.Pointer[os.File]
	path, token               string
	pages, balances, snapshot []int
	merge                     func(int)
	work                      func(*safepoint.Worker) error
	save                      func(context.Context) error
)
