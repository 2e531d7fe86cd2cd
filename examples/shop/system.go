package main

import (
	"context"
	"errors"
	"os"
	"syscall"
)

var systemCauses = []cause{
	{name: "flock", path: "/receipt", job: (*shop).backUpStore, about: "requests block in flock while a backup has the file store locked"},
	{name: "subprocess", path: "/invoice", about: "a request waits for a slow child process"},
}

func (s *shop) saveReceipt(context.Context) error {
	file, err := s.lockStore(syscall.LOCK_SH)
	if err != nil {
		return err
	}
	_, err = file.WriteString("1 teapot\n")
	return errors.Join(err, file.Close())
}

func (s *shop) backUpStore(ctx context.Context) error {
	file, err := s.lockStore(syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.call(ctx, "/backup", slow)
}

// lockStore opens the file of receipts and locks it, until the file is closed.
func (s *shop) lockStore(how int) (*os.File, error) {
	file, err := os.OpenFile(s.receiptsPath, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), how)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (s *shop) showInvoice(ctx context.Context) error {
	err := s.query(ctx, "SELECT * FROM invoices", quick)
	if err == nil && s.strikes("subprocess") {
		return convertToPDF()
	}
	return err
}

func convertToPDF() error {
	cmd, err := childCommand("pdf")
	if err != nil {
		return err
	}
	return cmd.Run()
}
