package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed java
var javaSources embed.FS

// javaClasses compiles the Java programs, or returns "" without a JDK.
var javaClasses = sync.OnceValue(func() string {
	if _, err := exec.LookPath("javac"); err != nil {
		return ""
	}
	check(os.CopyFS(scratch(), javaSources))
	dir := filepath.Join(scratch(), "java")
	command("javac", must(filepath.Glob(filepath.Join(dir, "*.java")))...)
	return dir
})

func command(name string, args ...string) string {
	ctx, cancel := context.WithTimeout(bg, 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		panic(fmt.Sprintf("%s %v: %v", name, args, err))
	}
	return string(out)
}

func numbers(pattern, text string) (samples []float64) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		samples = append(samples, must(strconv.ParseFloat(match[1], 64)))
	}
	if len(samples) == 0 {
		panic(fmt.Sprintf("no %q in %.500q", pattern, text))
	}
	return samples
}

// javaMatching runs a program, and takes the pattern's group from each match in its output.
func javaMatching(pattern, args string) trial {
	return func() []float64 {
		if javaClasses() == "" {
			return nil
		}
		return numbers(pattern, command("java", append([]string{"-cp", javaClasses(), "-Dscratch=" + scratch()}, strings.Fields(args)...)...))
	}
}

func java(args string) trial { return javaMatching(`sample (\S+)`, args) }
