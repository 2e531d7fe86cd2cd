package main

import (
	"errors"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/fermata-go/fermata/cmd/fermata/internal/vet"
)

// calledByGoVet reports whether the arguments are go vet's, to the tool that -vettool names.
func calledByGoVet(args []string) bool {
	if len(args) == 0 {
		return false
	}
	return args[0] == "-V=full" || args[0] == "-flags" || strings.HasSuffix(args[len(args)-1], "vet.cfg")
}

// runAsVetTool answers go vet, and exits.
func runAsVetTool() {
	// go vet asks for the tool's version once, before any package, and shows what it wrote if it fails.
	if os.Args[1] == "-V=full" {
		if err := checkGoVersion(runtime.Version(), os.Getenv("GOVERSION")); err != nil {
			fmt.Fprintln(os.Stderr, "fermata:", err)
			os.Exit(statusFailed)
		}
	}
	unitchecker.Main(vet.Analyzer)
}

// checkGoVersion fails if the Go in use is of a later release than the one that built this
// command, whose type checker can read neither that release's source nor its compiled packages.
func checkGoVersion(built, inUse string) error {
	built, inUse = goVersion.FindString(built), goVersion.FindString(inUse)
	if built == "" || version.Compare(version.Lang(inUse), version.Lang(built)) <= 0 {
		return nil
	}
	return fmt.Errorf("vet was built with %s and cannot read the packages of %s; reinstall it: GOTOOLCHAIN=%[2]s go install github.com/fermata-go/fermata/cmd/fermata@latest", built, inUse)
}

// goVersion finds the version in a text such as "go1.26.8 X:jsonv2".
var goVersion = regexp.MustCompile(`go1\.[\w.]+`)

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
		inUse, _ := exec.CommandContext(cmd.Context(), "go", "env", "GOVERSION").Output() // go vet reports what is wrong with go
		if err := checkGoVersion(runtime.Version(), string(inUse)); err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		goVet := exec.CommandContext(cmd.Context(), "go", append([]string{"vet", "-vettool=" + self}, args...)...)
		goVet.Stdout, goVet.Stderr = a.stdout, a.stderr
		err = goVet.Run()
		if goVet.ProcessState != nil && err != nil {
			return errReported
		}
		return err
	}
	return cmd
}
