// Fermata reads the recordings that package recording writes. See docs/cli.md, or
// "fermata help".
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/text"
)

// The exit statuses.
const (
	statusFailed     = 1
	statusUsage      = 2
	statusIncomplete = 3
)

// An app is one run of the command.
type app struct {
	stdin   io.Reader
	stdout  io.Writer
	out     *bufio.Writer // to stdout
	stderr  io.Writer
	started bool // the arguments were accepted
}

// A usageError is a mistake in the arguments that only the command itself can see.
type usageError struct{ error }

func main() {
	if calledByGoVet(os.Args[1:]) {
		runAsVetTool()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second interrupt ends a read that never returns
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	a := &app{stdin: stdin, stdout: stdout, out: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr}
	root := &cobra.Command{
		Use:   "fermata",
		Short: "Read Fermata recordings",
		Long: `Fermata reads the recordings of services that embed the Fermata library.

A RECORDING is a file, a directory of them, - for standard input, or the URL of a running
service's live page. The page needs the service's token. On the service's machine, as its user
or as root, the command finds the token; otherwise set FERMATA_TOKEN. FERMATA_AUTHORIZATION, if
set, is sent as the Authorization header.

The exit status is 0 on success, 1 on failure, 2 for a mistake in the arguments, and 3 if
the recording is cut or damaged and the output shows the part that is whole.`,
		SilenceErrors: true, SilenceUsage: true, Version: "(unknown)",
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = fmt.Sprintf("%s, which reads recordings up to format %d", info.Main.Version, format.Version)
	}
	root.AddCommand(a.summaryCommand(), a.printCommand(), a.requestsCommand(), a.pausesCommand(), a.explainCommand(), a.profileCommand(), a.reportCommand(), a.exportCommand(), a.openCommand(), a.dumpCommand(), a.settingsCommand(), a.vetCommand())
	root.SetArgs(args)
	root.SetOut(a.out)
	root.SetErr(stderr)
	addBuiltins(root)
	cmd, err := checkDashes(root, args)
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	if flushErr := a.out.Flush(); flushErr != nil {
		err = flushErr
	}
	if err == nil {
		return 0
	}
	if errors.Is(err, errReported) {
		return statusFailed
	}
	a.note("%v", err)
	if _, usage := errors.AsType[usageError](err); usage || !a.started {
		fmt.Fprintf(stderr, "Usage: %s. See %q.\n", cmd.UseLine(), cmd.CommandPath()+" --help")
		return statusUsage
	}
	if errors.Is(err, format.ErrIncomplete) {
		return statusIncomplete
	}
	return statusFailed
}

// addBuiltins adds version, and cobra's help and completion, which by themselves succeed with any argument.
func addBuiltins(root *cobra.Command) {
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { cmd.Println("fermata version", root.Version) },
	})
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(*cobra.Command, []string) error { return errors.New("give a shell: bash, zsh, fish or powershell") }
		}
	}
}

// checkDashes refuses a long flag with one dash, as Go's tools take it: -otlp would be read as -o tlp.
func checkDashes(root *cobra.Command, args []string) (*cobra.Command, error) {
	cmd, _, _ := root.Find(args) // an unknown command is reported when it is run
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	for _, arg := range args {
		if arg == "--" || cmd.DisableFlagParsing {
			break
		}
		flag, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(flag, "-"); dashed && cmd.Flags().Lookup(name) != nil {
			return cmd, fmt.Errorf("%s needs two dashes: --%s", flag, name)
		}
	}
	return cmd, nil
}

func (a *app) note(format string, args ...any) {
	_ = a.out.Flush() // so that the note follows what it is about; an error comes up again in run
	fmt.Fprintln(a.stderr, "fermata:", text.Lines(fmt.Sprintf(format, args...)))
}
