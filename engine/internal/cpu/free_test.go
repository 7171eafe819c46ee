package cpu

import (
	"testing"
	"testing/fstest"
)

func TestFreeMemory(t *testing.T) {
	for name, c := range map[string]struct {
		files        map[string]string
		mapped, want int64
	}{
		"no limit": {want: 8192},
		"another node's pages, not yet touched": {
			files: map[string]string{"proc/self/status": "Name:\tstarling\nRssAnon:\t   1 kB\n"}, mapped: 3072, want: 6144,
		},
		"a limit above the process's own cgroup": {files: map[string]string{
			"proc/self/cgroup":             "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max": "max\n",
			"sys/fs/cgroup/a/memory.max":   "5000\n",
			"sys/fs/cgroup/a/memory.stat":  "anon 1000\nfile 3000\n",
		}, want: 4000},
		"cgroups of version 1": {files: map[string]string{
			"proc/self/cgroup": "5:cpu:/\n4:memory:/job\n",
			"sys/fs/cgroup/memory/job/memory.limit_in_bytes": "3000\n",
			"sys/fs/cgroup/memory/job/memory.stat":           "rss 1\ntotal_rss 500\n",
		}, want: 2500},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemFree: 1 kB\nMemAvailable:   8 kB\n")}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, ok := linuxFreeMemory(root, c.mapped); got != c.want || !ok {
			t.Errorf("%s: got %d, %t, want %d", name, got, ok, c.want)
		}
	}
}
