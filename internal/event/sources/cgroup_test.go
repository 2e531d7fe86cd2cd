package sources

import (
	"fmt"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

func TestThrottlingIsFoundWhereTheQuotaIs(t *testing.T) {
	const v1, v2 = "nr_periods 9\nnr_throttled %d\nthrottled_time %d000000\n", "usage_usec 1\nnr_throttled %d\nthrottled_usec %d000\n"
	const (
		unified = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
		cpuset  = "31 24 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
	)
	cpu := func(root, at string) string {
		return "32 24 0:28 " + root + " " + at + " rw - cgroup cgroup rw,cpuacct,cpu\n"
	}
	for name, test := range map[string]struct{ membership, mounts, dir, stat string }{
		"version 2, in a namespace":        {"0::/\n", unified, "sys/fs/cgroup", v2},
		"version 2, on an ancestor":        {"0::/kubepods/pod/app\n", unified, "sys/fs/cgroup/kubepods/pod", v2},
		"version 1":                        {"3:cpuset:/x\n2:cpu,cpuacct:/app\n0::/\n", cpuset + cpu("/", "/sys/fs/cgroup/cpu,cpuacct"), "sys/fs/cgroup/cpu,cpuacct/app", v1},
		"version 1, in another order":      {"2:cpuacct,cpu:/app\n", cpu("/", "/sys/fs/cgroup/cpu,cpuacct"), "sys/fs/cgroup/cpu,cpuacct/app", v1},
		"version 1, with the host's paths": {"2:cpu:/docker/abc\n", cpu("/docker/ab", "/other") + cpu("/docker/abc", "/sys/fs/cgroup/cpu"), "sys/fs/cgroup/cpu", v1},
		"version 1, below a container's":   {"2:cpu:/docker/abc/app\n", cpu("/docker/abc", "/sys/fs/cgroup/cpu"), "sys/fs/cgroup/cpu/app", v1},
		"version 1, with escapes":          {`2:cpu:/a\x2db`, cpu(`/a\134x2db`, `/my\040groups`), "my groups", v1},
	} {
		stat := &fstest.MapFile{Data: fmt.Appendf(nil, test.stat, 5, 100)}
		source := openThrottle(fstest.MapFS{
			"proc/self/cgroup": {Data: []byte(test.membership)}, "proc/self/mountinfo": {Data: []byte(test.mounts)}, test.dir + "/cpu.stat": stat,
		})
		if !assert.NotNil(t, source, name) {
			continue
		}
		var got []catalog.ThrottleFields
		sample := func() {
			source(func(_, _ clock.Ticks, _ *stack.Stack, f catalog.ThrottleFields) { got = append(got, f) }, false)
		}
		sample()
		stat.Data = fmt.Appendf(nil, test.stat, 7, 162)
		sample()
		sample()
		assert.Equal(t, []catalog.ThrottleFields{{Periods: 2, Throttled: 62 * time.Millisecond}}, got, name)
	}
	assert.Nil(t, openThrottle(fstest.MapFS{}))
	assert.Nil(t, openThrottle(fstest.MapFS{
		"proc/self/cgroup": {Data: []byte("0::/../other\n")}, "proc/self/mountinfo": {Data: []byte(unified)},
		"sys/fs/cgroup/cpu.stat": {Data: fmt.Appendf(nil, v2, 5, 100)},
	}), "a process outside its namespace's cgroup is not throttled with it")
}

func TestThrottlingByAQuotaThatCannotBeSeenIsFound(t *testing.T) {
	const stat, local = "nr_throttled %d\nthrottled_usec %d000\n", "throttled_usec %d000\n"
	own, inAll := &fstest.MapFile{Data: fmt.Appendf(nil, stat, 0, 0)}, &fstest.MapFile{Data: fmt.Appendf(nil, local, 100)}
	source := openThrottle(fstest.MapFS{
		"proc/self/cgroup": {Data: []byte("0::/\n")}, "proc/self/mountinfo": {Data: []byte("30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")},
		"sys/fs/cgroup/cpu.stat": own, "sys/fs/cgroup/cpu.stat.local": inAll,
	})
	var got []catalog.ThrottleFields
	sample := func() {
		source(func(_, _ clock.Ticks, _ *stack.Stack, f catalog.ThrottleFields) { got = append(got, f) }, false)
	}
	sample()
	inAll.Data = fmt.Appendf(nil, local, 140) // by its pod's quota
	sample()
	own.Data, inAll.Data = fmt.Appendf(nil, stat, 2, 30), fmt.Appendf(nil, local, 170) // by its own, which both files count
	sample()
	assert.Equal(t, []catalog.ThrottleFields{{Throttled: 40 * time.Millisecond}, {Periods: 2, Throttled: 30 * time.Millisecond}}, got)
}
