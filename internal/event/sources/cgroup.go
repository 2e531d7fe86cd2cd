package sources

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// An event is emitted for each period in which the kernel throttled the process.
func init() {
	catalog.Periodic(catalog.Throttle.Name, event.Stop, event.Setting{Period: processPeriod}, func() catalog.Source[catalog.ThrottleFields] {
		return openThrottle(os.DirFS("/"))
	})
}

func openThrottle(root fs.FS) catalog.Source[catalog.ThrottleFields] {
	dirs := cgroupDirs(root)
	if len(dirs) == 0 {
		return nil
	}
	before, at := make([]catalog.ThrottleFields, len(dirs)), clock.Now()
	for i, dir := range dirs {
		before[i], _ = readThrottle(root, dir)
	}
	return func(emit catalog.Emit[catalog.ThrottleFields], _ bool) {
		var worst catalog.ThrottleFields
		for i, dir := range dirs {
			if now, ok := readThrottle(root, dir); ok {
				if d := now.Throttled - before[i].Throttled; d > worst.Throttled {
					worst = catalog.ThrottleFields{Periods: now.Periods - before[i].Periods, Throttled: d}
				}
				before[i] = now
			}
		}
		start := at
		at = clock.Now()
		if worst.Throttled > 0 {
			emit(start, at, nil, worst)
		}
	}
}

// cgroupDirs returns the process's CPU cgroup and its ancestors, as far as they are
// mounted and count throttling. The kernel counts it at whichever has the quota.
func cgroupDirs(root fs.FS) (dirs []string) {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // there is none off Linux
	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo")
	for line := range strings.Lines(string(memberships)) {
		// Version 1 has a hierarchy for each set of controllers; version 2's set is empty.
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) != 3 || parts[1] != "" && !hasCPU(parts[1]) {
			continue
		}
		mount, group, mounted := findMount(string(mounts), parts[2], parts[1] == "")
		for ; mounted; group = path.Dir(group) {
			dir := path.Join(".", mount, group)
			if _, ok := readThrottle(root, dir); ok {
				dirs = append(dirs, dir)
			}
			if group == "/" {
				break
			}
		}
	}
	return dirs
}

func hasCPU(list string) bool { return slices.Contains(strings.Split(list, ","), "cpu") }

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// findMount returns where group's hierarchy is mounted, and group's path below that. A
// container's mount may start at the container's own cgroup:
//
//	32 24 0:28 /docker/abc /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu
func findMount(mounts, group string, version2 bool) (mount, below string, ok bool) {
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(strings.TrimSpace(line), " - ")
		place, system := strings.Split(before, " "), strings.Split(after, " ")
		if len(place) < 5 || len(system) < 3 {
			continue
		}
		if version2 && system[0] != "cgroup2" || !version2 && (system[0] != "cgroup" || !hasCPU(system[2])) {
			continue
		}
		top := strings.TrimSuffix(mountEscapes.Replace(place[3]), "/")
		if below, ok := strings.CutPrefix(group+"/", top+"/"); ok && !strings.HasPrefix(below, "../") {
			return mountEscapes.Replace(place[4]), path.Clean("/" + below), true
		}
	}
	return "", "", false
}

// readThrottle also reads cpu.stat.local, which counts the time that a cgroup was throttled by an
// ancestor's quota. A container cannot see its pod's cgroup, and its own cpu.stat then shows nothing.
func readThrottle(root fs.FS, dir string) (totals catalog.ThrottleFields, ok bool) {
	stat, _ := fs.ReadFile(root, path.Join(dir, "cpu.stat"))
	local, _ := fs.ReadFile(root, path.Join(dir, "cpu.stat.local"))
	totals, ok = parseThrottle(string(stat))
	if inAll, counted := parseThrottle(string(local)); counted {
		totals.Throttled, ok = max(totals.Throttled, inAll.Throttled), true
	}
	return totals, ok
}

func parseThrottle(stat string) (totals catalog.ThrottleFields, ok bool) {
	for line := range strings.Lines(stat) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch n, _ := strconv.ParseUint(value, 10, 64); key {
		case "nr_throttled":
			totals.Periods = n
		case "throttled_usec": // version 2
			totals.Throttled, ok = time.Duration(n)*time.Microsecond, true
		case "throttled_time": // version 1
			totals.Throttled, ok = time.Duration(n), true
		}
	}
	return totals, ok
}
