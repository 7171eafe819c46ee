package testnet

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"starling/node/internal/settings"
)

var (
	soak = flag.Duration("soak", 0, "run TestSoak for this long")
	pace = flag.Duration("pace", 0, "the shortest round in TestSoak")
)

// TestSoak checks that a starter swarm's use of each resource levels off: its median
// over the last tenth of the run is within 10% of that over the tenth before half-time.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("needs -soak DURATION")
	}
	dir := t.TempDir()
	gauges := []struct {
		name     string
		read     func() float64
		readings []float64
	}{
		{name: "resident MB", read: residentMB},
		{name: "live heap MB", read: liveHeapMB},
		{name: "goroutines", read: func() float64 { return float64(runtime.NumGoroutine()) }},
		{name: "open files", read: openFiles},
		{name: "disk MB", read: func() float64 { return diskMB(dir) }},
	}
	const samples = 200
	watched := make(chan struct{})
	watch := func(net *Testnet) {
		defer close(watched)
		defer net.finish()
		ticks := time.Tick(*soak / samples)
		for range samples {
			<-ticks
			for i := range gauges {
				gauges[i].readings = append(gauges[i].readings, gauges[i].read())
			}
		}
	}
	net := open(t, Config{Nodes: 4, Dir: dir, Duration: 2 * *soak, Node: settings.Config{Training: settings.Training{MinRoundTime: *pace}}})
	go watch(net)
	summaries := run(t, net)
	<-watched

	for _, n := range summaries {
		t.Logf("%d rounds, %d foreign groups, held-out %.3f to %.3f", n.Rounds, n.GroupsTrainedForeign, *n.HeldOutBefore, *n.HeldOutAfter)
	}
	for _, g := range gauges {
		var tenths []float64
		for tenth := range slices.Chunk(g.readings, samples/10) {
			slices.Sort(tenth)
			tenths = append(tenths, tenth[len(tenth)/2])
		}
		t.Logf("%-12s %.1f", g.name, tenths)
		if half, end := tenths[4], tenths[9]; end > 1.1*half {
			t.Errorf("%s grew from %.1f to %.1f over the second half", g.name, half, end)
		}
	}
}

// residentMB is 0 where there is no /proc.
func residentMB() float64 {
	statm, _ := os.ReadFile("/proc/self/statm")
	if fields := strings.Fields(string(statm)); len(fields) > 1 {
		pages, _ := strconv.Atoi(fields[1])
		return float64(pages*os.Getpagesize()) / 1e6
	}
	return 0
}

func liveHeapMB() float64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return float64(live[0].Value.Uint64()) / 1e6
}

func openFiles() float64 {
	entries, _ := os.ReadDir("/dev/fd")
	return float64(len(entries))
}

func diskMB(dir string) (total float64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // files come and go meanwhile
			total += float64(info.Size()) / 1e6
		}
		return nil
	})
	return total
}
