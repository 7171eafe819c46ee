package cpu

import (
	"os"
	"strconv"
	"strings"

	system "github.com/pbnjay/memory"
)

// FreeMemory is how many bytes this process could take without swapping or
// passing its container's limit.
func FreeMemory() int64 {
	kilobytes, ok := numberAfter("/proc/meminfo", "MemAvailable:")
	if !ok {
		// Other systems count their file cache as used; a quarter is left for the desktop.
		return int64(system.TotalMemory()) / 4 * 3
	}
	free := kilobytes * 1024
	if limit, ok := numberAfter("/sys/fs/cgroup/memory.max", ""); ok {
		used, _ := numberAfter("/sys/fs/cgroup/memory.stat", "anon ")
		free = min(free, limit-used)
	}
	return free
}

// numberAfter reads the number on the first line of a file that starts with label.
func numberAfter(file, label string) (int64, bool) {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			n, err := strconv.ParseInt(strings.Trim(rest, " kB\n"), 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
