package main

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/XSAM/otelsql"
)

const databaseConns = 4

func openDatabase(addr string) *sql.DB {
	db := otelsql.OpenDB(connector{addr},
		otelsql.WithSpanOptions(otelsql.SpanOptions{OmitConnResetSession: true}),
		otelsql.WithSpanNameFormatter(func(_ context.Context, method otelsql.Method, query string) string {
			verb, _, _ := strings.Cut(query, " ")
			return cmp.Or(verb, string(method))
		}))
	db.SetMaxOpenConns(databaseConns)
	db.SetMaxIdleConns(databaseConns)
	return db
}

// query runs a statement, which the database answers after delay.
func (s *shop) query(ctx context.Context, statement string, delay time.Duration) error {
	_, err := s.db.ExecContext(ctx, statement, int64(delay))
	return err
}

// A connector is the driver of the peers' database. A statement is one line that begins
// with its delay in nanoseconds, and the answer is one line.
type connector struct{ addr string }

func (c connector) Driver() driver.Driver { return c }

func (c connector) Open(string) (driver.Conn, error) { return c.Connect(context.Background()) }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	if err != nil {
		return nil, err
	}
	return &conn{socket, bufio.NewReader(socket)}, nil
}

type conn struct {
	socket  net.Conn
	answers *bufio.Reader
}

func (c *conn) ExecContext(_ context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	_, err := fmt.Fprintln(c.socket, args[0].Value, statement)
	if err != nil {
		return nil, err
	}
	_, err = c.answers.ReadString('\n')
	return driver.ResultNoRows, err
}

func (c *conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (c *conn) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (c *conn) Close() error                        { return c.socket.Close() }
