package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/export"
	"github.com/fermata-go/fermata/internal/otlp"
	"github.com/fermata-go/fermata/internal/source"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export RECORDING", Short: "Convert a recording for another tool, or send it to a Collector",
		Example: `  fermata export -o service.pftrace service.fermata
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 fermata export --otlp service.fermata`,
	}
	flags := cmd.Flags()
	filter := filterFlags(flags)
	kind := flags.String("format", "perfetto", "perfetto")
	output := flags.StringP("output", "o", "", "write to `FILE` instead of standard output")
	send := flags.Bool("otlp", false, "send spans to where the OTEL_EXPORTER_OTLP_* variables say")
	cmd.MarkFlagsMutuallyExclusive("otlp", "output")
	cmd.MarkFlagsMutuallyExclusive("otlp", "format")
	return a.reading(cmd, func(ctx context.Context, src *source.Source) error {
		keep := func(r event.Record) bool { return filter.Keeps(src, r) }
		if *send {
			return a.checked(filter, a.replay(ctx, src, keep))
		}
		switch strings.ToLower(strings.TrimSpace(*kind)) {
		case "perfetto":
			return a.checked(filter, a.writeTo(*output, src, func(w io.Writer) error { return export.Perfetto(ctx, src, keep, w) }))
		}
		return usageError{fmt.Errorf("--format is perfetto, not %q", *kind)}
	})
}

func (a *app) replay(ctx context.Context, src *source.Source, keep func(event.Record) bool) error {
	exporter, err := otlp.NewExporter(ctx)
	if err != nil {
		return err
	}
	result, err := export.OTLP(ctx, src, keep, exporter)
	if usable(err) {
		fmt.Fprintf(a.out, "sent %d spans; left out %d of stops that are not whole\n", result.Sent, result.LeftOut)
	}
	return err
}

// writeTo gives write a file, or standard output if path is "" or "-". A file is private,
// as a recording is, and takes the place of an older one only once it is finished.
func (a *app) writeTo(path string, src *source.Source, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		if isTerminal(a.stdout) {
			return usageError{errors.New("this output is not for a terminal; give -o FILE")}
		}
		return write(a.out)
	}
	existing, err := os.Stat(path)
	if err == nil && src != nil && src.Reads(existing) {
		return usageError{fmt.Errorf("%s is the recording itself; give -o another file", path)}
	}
	var f *os.File
	special := err == nil && !existing.Mode().IsRegular() // such as /dev/null, which must not be replaced
	if special {
		f, err = os.OpenFile(path, os.O_WRONLY, 0)
	} else {
		f, err = os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	}
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 64<<10)
	err = write(w)
	if fileErr := errors.Join(w.Flush(), f.Close()); fileErr != nil {
		err = fileErr
	}
	switch {
	case special:
		return err
	case usable(err):
		return errors.Join(os.Rename(f.Name(), path), err)
	default:
		return errors.Join(err, os.Remove(f.Name()))
	}
}
