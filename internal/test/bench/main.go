// Bench times Fermata beside its peers and the floor.
//
//	go -C internal/test/bench run . [-filter REGEXP] [-rounds N] [-json]
//
// A row's contenders take turns, round after round, so that a noisy machine treats
// them alike. docs/performance.md gives each row's method.
package main

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
)

// children are the parts that must run in another process.
var children = map[string]func(args []string){}

// pageToken guards the live pages of this process and its children, which so make no file.
var pageToken = rand.Text()

func main() {
	if len(os.Args) > 1 && children[os.Args[1]] != nil {
		children[os.Args[1]](os.Args[2:])
		return
	}
	filter := flag.String("filter", "", "run only the rows whose names match this `regexp`")
	rounds := flag.Int("rounds", 5, "how many turns each contender has")
	asJSON := flag.Bool("json", false, "print one JSON object per line")
	list := flag.Bool("list", false, "print the rows' names, and run nothing")
	flag.Parse()
	match, err := regexp.Compile("(?i)" + *filter)
	if err != nil || *rounds < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "bench: -filter takes a regular expression and -rounds a positive number; there are no arguments")
		os.Exit(2)
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !match.MatchString(r.name) })
	if len(rows) == 0 {
		fmt.Fprintf(os.Stderr, "bench: no row matches %q; see -list\n", *filter)
		os.Exit(2)
	}
	check(os.Setenv("FERMATA_TOKEN", pageToken))
	defer func() { check(os.RemoveAll(scratch())) }()
	for _, r := range rows {
		if *list {
			fmt.Println(r.name)
			continue
		}
		for _, result := range r.measure(*rounds) {
			if *asJSON {
				check(json.NewEncoder(os.Stdout).Encode(result))
			} else {
				fmt.Print(result)
			}
		}
	}
}

func allRows() []row {
	return slices.Concat(workerRows(), eventRows(), stopRows(), schedulerRows(), recorderRows(), tracingRows(), spanRows(), profilerRows(), toolRows(), varietyRows(), callRows(), commandLineRows(), explainRows(), tracerRows())
}
