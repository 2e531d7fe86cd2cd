package instrumented

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/fermata-go/fermata/safepoint"
)

// secret is in each URL, header, query and error that the services handle.
const secret = "hunter2"

// slow is how long a request takes at least if it is asked to be slow.
const slow = 300 * time.Millisecond

// A shop is an HTTP service that uses the global provider. To serve an item it asks a database,
// a gRPC service and an HTTP service. Those are not instrumented, and note what is propagated to them.
type shop struct {
	server  *httptest.Server
	workers *safepoint.Synchronizer
	db      *sql.DB
	stock   health.HealthClient
	prices  *httptest.Server
	client  *http.Client
	serving sync.WaitGroup // a client can have its answer before the request's span ends

	mu         sync.Mutex
	propagated []string // guarded by mu
}

func startShop(t *testing.T) *shop {
	s := &shop{workers: safepoint.New(), client: &http.Client{Transport: otelhttp.NewTransport(new(http.Transport))}}
	s.db = otelsql.OpenDB(database{}, otelsql.WithAttributes(attribute.String("db.system.name", "sqlite")),
		otelsql.WithSpanOptions(otelsql.SpanOptions{OmitConnResetSession: true, OmitConnectorConnect: true}))
	t.Cleanup(func() { assert.NoError(t, s.db.Close()) })
	s.stock, _ = startStock(t, grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		s.note("grpc", func(key string) []string { return metadata.ValueFromIncomingContext(ctx, key) })
		return handle(ctx, r)
	}))
	s.prices = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { s.note("http", r.Header.Values) }))
	t.Cleanup(s.prices.Close)

	// Around a mux, otelhttp renames a span at its end and gives it no http.route. Under one, it gives both at the start.
	inner, outer := http.NewServeMux(), http.NewServeMux()
	inner.HandleFunc("GET /items/{id}", s.getItem)
	inner.HandleFunc("GET /poll", poll)
	outer.Handle("GET /routed/poll", otelhttp.NewHandler(http.HandlerFunc(poll), "shop"))
	outer.Handle("POST /orders/{id}", otelhttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }), "shop"))
	around := otelhttp.NewHandler(inner, "shop")
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer s.serving.Done()
		if _, pattern := outer.Handler(r); pattern != "" {
			outer.ServeHTTP(w, r)
		} else {
			around.ServeHTTP(w, r)
		}
	}))
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0) // some requests panic on purpose
	s.server.Config.SetKeepAlivesEnabled(false)           // or the client would send those again
	s.server.Start()
	t.Cleanup(s.server.Close)
	return s
}

// longPoll is well past the age at which a request that is in progress can be overdue.
const longPoll = 2 * time.Second

func poll(http.ResponseWriter, *http.Request) { time.Sleep(longPoll) }

func (s *shop) note(protocol string, values func(key string) []string) {
	line := protocol
	for _, key := range []string{"traceparent", "tracestate", "baggage"} {
		line += " " + key + "=" + strings.Join(values(key), ",")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.propagated = append(s.propagated, line)
}

// getItem goes wrong in the way that the item's id begins with.
func (s *shop) getItem(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	way, _, _ := strings.Cut(r.PathValue("id"), "-")
	err := errors.Join(s.query(ctx, way), s.askStock(ctx), s.askPrice(ctx), s.workers.Run(ctx, "get", func(*safepoint.Worker) error { return nil }))
	switch {
	case way == "slow":
		time.Sleep(slow)
	case way == "panic":
		panic(secret)
	case way == "missing":
		http.NotFound(w, r)
	case err != nil && way != "retried":
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (s *shop) query(ctx context.Context, way string) error {
	_, err := s.db.ExecContext(ctx, "UPDATE items SET seen = 1 WHERE owner = '"+secret+"' -- "+way)
	return err
}

func (s *shop) askStock(ctx context.Context) error {
	_, err := s.stock.Check(metadata.AppendToOutgoingContext(ctx, "authorization", secret), &health.HealthCheckRequest{})
	return err
}

func (s *shop) askPrice(ctx context.Context) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, s.prices.URL+"/"+secret+"?key="+secret, nil)
	if err != nil {
		return err
	}
	response, err := s.client.Do(r)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// send returns the answer's status, or 0 if there was none. The headers are pairs of a name and a value.
func (s *shop) send(ctx context.Context, method, path string, headers ...string) int {
	r := httptest.NewRequestWithContext(ctx, method, s.server.URL+path+"?token="+secret, nil)
	r.RequestURI = ""
	for _, name := range []string{"Authorization", "Cookie", "User-Agent", "X-Forwarded-For"} {
		r.Header.Set(name, secret)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	s.serving.Add(1)
	response, err := s.server.Client().Do(r)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (s *shop) get(t *testing.T, path string, headers ...string) int {
	return s.send(t.Context(), http.MethodGet, path, headers...)
}

// database is a driver that fails each statement which says so, and runs none.
type database struct{ driver.Conn }

func (d database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d database) Open(string) (driver.Conn, error)             { return d, nil }
func (d database) Driver() driver.Driver                        { return d }
func (database) Close() error                                   { return nil }

func (database) ExecContext(_ context.Context, statement string, _ []driver.NamedValue) (driver.Result, error) {
	if strings.HasSuffix(statement, "failed") || strings.HasSuffix(statement, "retried") {
		return nil, errors.New("cannot run " + statement)
	}
	return driver.RowsAffected(1), nil
}

// stock is a gRPC service that goes wrong in the way that a request names.
type stock struct {
	health.UnimplementedHealthServer
}

func (stock) Check(_ context.Context, r *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	switch r.GetService() {
	case "slow":
		time.Sleep(slow)
	case "failed":
		return nil, status.Error(codes.Internal, secret)
	}
	return new(health.HealthCheckResponse), nil
}

// streamed is how many messages Watch sends before it waits. Each has a span, and no request can keep so many.
const streamed = 3000

func (stock) Watch(_ *health.HealthCheckRequest, stream grpc.ServerStreamingServer[health.HealthCheckResponse]) error {
	for range streamed {
		_, span := tracer().Start(stream.Context(), "message")
		span.End()
		if err := stream.Send(new(health.HealthCheckResponse)); err != nil {
			return err
		}
	}
	<-stream.Context().Done()
	return nil
}

// startStock returns an instrumented client, and a function that waits until all calls have ended.
func startStock(t *testing.T, options ...grpc.ServerOption) (client health.HealthClient, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(append(options, grpc.WaitForHandlers(true))...)
	health.RegisterHealthServer(server, stock{})
	go server.Serve(listener) //nolint:errcheck // a client's call would fail
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStatsHandler(otelgrpc.NewClientHandler()))
	require.NoError(t, err)
	stop = sync.OnceFunc(func() {
		server.GracefulStop()
		assert.NoError(t, conn.Close())
	})
	t.Cleanup(stop)
	return health.NewHealthClient(conn), stop
}
