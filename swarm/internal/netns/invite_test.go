//go:build network && linux

package netns

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// writeSums writes a file of about 100 MB. Most of it is a variable for the chat template,
// which members are sent and the starter ignores.
func writeSums(t *testing.T) string {
	var rows bytes.Buffer
	rows.WriteString("question,answer,chat_template_kwargs\n")
	for i := range 2500 {
		fmt.Fprintf(&rows, `add %d+%d=,%d,"{""note"": ""%s""}"`+"\n", i/50, i%50, i/50+i%50, strings.Repeat(fmt.Sprintf("%04d", i), 10_000))
	}
	path := filepath.Join(t.TempDir(), "sums.csv")
	if err := os.WriteFile(path, rows.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNewcomerNeedsOnlyAnInvitation(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	founder := internet.attach().node("--swarm", "sums", "--data", writeSums(t), "--share-data", "--supervised-steps", "200")
	invitation, start := founder.status().Invite, time.Now()
	member := internet.attach().node("--join", invitation)
	t.Logf("a member has the file, and has started, within %v", time.Since(start).Round(time.Second))
	within(t, patience, "it trains on the founder's groups", func() bool { return member.status().Trained > 0 })

	home, start := t.TempDir(), time.Now()
	newcomer := internet.attachRouter(keepPorts).attach().start(home,
		starling, "node", "--join", invitation, "--home", home, "--threads", "1", "--min-round-time", "2s")
	within(t, patience, "the transfer is under way", func() bool {
		parts, _ := filepath.Glob(filepath.Join(home, "data", "*", "*", "sums.csv.shared.part"))
		info, err := os.Stat(strings.Join(parts, ""))
		return err == nil && info.Size() > 20e6
	})
	founder.kill()
	within(t, patience, "it starts without the founder", func() bool { return newcomer.status().Round > 0 })
	t.Logf("a newcomer behind NAT trains within %v, with the founder killed part way", time.Since(start).Round(time.Second))
	within(t, patience, "it trains on the member's groups", func() bool { return newcomer.status().Trained > 0 })
}
