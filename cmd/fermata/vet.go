package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"
)

// calledByGoVet reports whether the arguments are go vet's, to the tool that -vettool names.
func calledByGoVet(args []string) bool {
	if len(args) == 0 {
		return false
	}
	return args[0] == "-V=full" || args[0] == "-flags" || strings.HasSuffix(args[len(args)-1], "vet.cfg")
}

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("reported")

// vetCommand goes through go vet, which loads packages and caches what was learned of each.
func (a *app) vetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "vet [go vet flags] [PACKAGES]", Short: "Find missing polls and undeclared waits in Go code",
		Long: `Vet finds loops with no safe point, waits outside Blocking, and misused workers and events.
It is the same as go vet -vettool=$(command -v fermata), and takes the same flags.

Silence a line with //fermata:ignore and a reason.`,
		Example:            "  fermata vet ./...\n  fermata vet -fix -diff ./...   # show the suggested polls",
		DisableFlagParsing: true, DisableFlagsInUseLine: true,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		if len(args) == 1 && (args[0] == "-h" || args[0] == "--help") {
			return cmd.Help()
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		vet := exec.CommandContext(cmd.Context(), "go", append([]string{"vet", "-vettool=" + self}, args...)...)
		vet.Stdout, vet.Stderr = a.stdout, a.stderr
		err = vet.Run()
		if vet.ProcessState != nil && err != nil {
			return errReported
		}
		return err
	}
	return cmd
}
