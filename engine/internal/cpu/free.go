package cpu

import (
	"io/fs"
	"os"
	slash "path"
	"strconv"
	"strings"
	"sync/atomic"

	system "github.com/pbnjay/memory"
)

// mapped is the bytes that all this process's devices have allocated. The system
// counts a page as used only once it is touched, which for most is in the first update.
var mapped atomic.Int64

// FreeMemory is how many bytes this process could take without swapping or passing its cgroup's limit.
func FreeMemory() int64 {
	if free, ok := linuxFreeMemory(os.DirFS("/"), mapped.Load()); ok {
		return free
	}
	// Other systems count their file cache as used; a quarter is left for the desktop.
	return max(int64(system.TotalMemory())/4*3-mapped.Load(), 0)
}

func linuxFreeMemory(root fs.FS, mapped int64) (free int64, ok bool) {
	available, ok := numberAfter(root, "proc/meminfo", "MemAvailable:")
	free = available * 1024
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		switch controllers {
		case "":
			free = roomInCgroup(root, "sys/fs/cgroup", group, "memory.max", "anon ", free)
		case "memory":
			free = roomInCgroup(root, "sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "total_rss ", free)
		}
	}
	resident, _ := numberAfter(root, "proc/self/status", "RssAnon:")
	untouched := max(mapped-resident*1024, 0)
	return max(free-untouched, 0), ok
}

// roomInCgroup lowers room to what a group, and each above it, has left.
func roomInCgroup(root fs.FS, mount, group, limitFile, usedLabel string, room int64) int64 {
	for group = slash.Clean("/" + group); ; group = slash.Dir(group) {
		if limit, ok := numberAfter(root, slash.Join(mount, group, limitFile), ""); ok {
			used, _ := numberAfter(root, slash.Join(mount, group, "memory.stat"), usedLabel)
			room = min(room, limit-used)
		}
		if group == "/" {
			return room
		}
	}
}

// numberAfter reads the number on the first line of a file that starts with label.
func numberAfter(root fs.FS, file, label string) (int64, bool) {
	text, _ := fs.ReadFile(root, file)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			n, err := strconv.ParseInt(strings.Trim(rest, " \tkB\n"), 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
