package builtin

import (
	"fmt"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/clock"
	"github.com/fermata-go/fermata/internal/stack"
)

func TestThrottlingIsFoundWhereTheQuotaIs(t *testing.T) {
	const v1, v2 = "nr_periods 9\nnr_throttled %d\nthrottled_time %d000000\n", "usage_usec 1\nnr_throttled %d\nthrottled_usec %d000\n"
	for name, test := range map[string]struct{ membership, dir, stat string }{
		"version 2, in a namespace":        {"0::/\n", "", v2},
		"version 2, on an ancestor":        {"0::/kubepods/pod/app\n", "kubepods/pod/", v2},
		"version 1":                        {"3:cpuset:/x\n2:cpu,cpuacct:/app\n0::/\n", "cpu,cpuacct/app/", v1},
		"version 1, with the host's paths": {"2:cpu:/docker/abc\n", "cpu/", v1},
	} {
		stat := &fstest.MapFile{Data: fmt.Appendf(nil, test.stat, 5, 100)}
		source := openThrottle(fstest.MapFS{"proc/self/cgroup": {Data: []byte(test.membership)}, "sys/fs/cgroup/" + test.dir + "cpu.stat": stat})
		var got []ThrottleFields
		sample := func() { source(func(_, _ clock.Ticks, _ stack.ID, f ThrottleFields) { got = append(got, f) }, false) }
		sample()
		stat.Data = fmt.Appendf(nil, test.stat, 7, 162)
		sample()
		sample()
		assert.Equal(t, []ThrottleFields{{2, 62 * time.Millisecond}}, got, name)
	}
	assert.Nil(t, openThrottle(fstest.MapFS{}))
}
