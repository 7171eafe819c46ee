//go:build network && linux

package netns

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// starling is the path of the binary under test.
var starling string

func TestMain(m *testing.M) {
	run := func([]string) error { return buildAndRun(m) }
	if role := os.Getenv(roleVariable); role != "" {
		run = roles[role]
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "starling-netns-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if starling = os.Getenv("TEST_BINARY"); starling == "" {
		starling = filepath.Join(dir, "starling")
		if out, err := exec.Command("go", "build", "-o", starling, "starling/cmd/starling").CombinedOutput(); err != nil {
			return fmt.Errorf("build: %w\n%s", err, out)
		}
	}
	// One node with no swarm warms the starter model up, for all that follow.
	if out, err := exec.Command(starling, "node", "--model", "starter", "--rounds", "1", "--home", filepath.Join(dir, "home")).CombinedOutput(); err != nil {
		return fmt.Errorf("warm up: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

// A process runs on a machine until the test ends.
type process struct {
	*machine
	cmd  *exec.Cmd
	home string
}

func (m *machine) start(home string, args ...string) *process {
	p := &process{machine: m, cmd: m.command(args...), home: home}
	log, err := os.CreateTemp(m.t.TempDir(), "log")
	if err != nil {
		m.t.Fatal(err)
	}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if _, err := p.cmd.StdinPipe(); err != nil { // VDE's programs stop at the end of their input
		m.t.Fatal(err)
	}
	if err := p.cmd.Start(); err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(func() {
		p.kill()
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); m.t.Failed() {
			m.t.Logf("%s ran %v:\n%s", m.ip, args, text[max(0, len(text)-2000):])
		}
	})
	return p
}

func (m *machine) daemon(home string, args ...string) *process {
	p := m.start(home, slices.Concat([]string{starling}, args, []string{"--home", home})...)
	within(m.t, patience, "it starts", func() bool { return len(p.status().Addresses) > 0 })
	return p
}

func (m *machine) seed(flags ...string) *process {
	return m.daemon(m.t.TempDir(), append([]string{"seed"}, flags...)...)
}

// node trains the starter model, slowly enough that many fit on one core.
func (m *machine) node(flags ...string) *process { return m.nodeAt(m.t.TempDir(), flags...) }

func (m *machine) nodeAt(home string, flags ...string) *process {
	return m.daemon(home, append([]string{"node", "--model", "starter", "--threads", "1", "--min-round-time", "2s"}, flags...)...)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) signal(signal syscall.Signal) {
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

type status struct {
	Round, Peers int
	Addresses    []string
	Received     int `json:"groups_received"`
	Trained      int `json:"groups_trained_foreign"`
	Invite       string
	Reachability string
	Warnings     json.RawMessage
}

// status is zero while the process does not answer.
func (p *process) status() (s status) {
	out, _ := p.command(starling, "status", "--json", "--home", p.home).Output()
	_ = json.Unmarshal(out, &s)
	return s
}

func (p *process) join() string { return "--join=" + p.status().Addresses[0] }

func (p *process) warns(words string) bool {
	return strings.Contains(string(p.status().Warnings), words)
}

// peakMB returns the most memory that the process has held.
func (p *process) peakMB() float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	kB, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(text)[1]), 64)
	return kB * 1024 / 1e6
}

const (
	patience = 4 * time.Minute  // for what has no stated limit
	recovery = 30 * time.Second // for groups to flow again after a fault
)

func within(t *testing.T, limit time.Duration, what string, holds func() bool) time.Duration {
	t.Helper()
	start := time.Now()
	for !holds() {
		if time.Since(start) > limit {
			t.Fatalf("not within %v: %s", limit, what)
		}
		time.Sleep(time.Second)
	}
	return time.Since(start).Round(time.Second)
}

// awaitFlow waits until every node has both received a group and done a round
// since the call.
func awaitFlow(t *testing.T, limit time.Duration, when string, nodes ...*process) {
	t.Helper()
	before := map[*process]status{}
	for _, p := range nodes {
		before[p] = p.status()
	}
	took := within(t, limit, "groups flow "+when, func() bool {
		for p, then := range before {
			if now := p.status(); now.Received > then.Received && now.Round > then.Round {
				delete(before, p)
			}
		}
		return len(before) == 0
	})
	t.Logf("groups flow %s within %v", when, took)
}

func awaitPeers(t *testing.T, peers int, nodes ...*process) {
	t.Helper()
	start := time.Now()
	for _, p := range nodes {
		within(t, patience, fmt.Sprint(p.ip, " has peers: ", peers), func() bool { return p.status().Peers >= peers })
	}
	t.Logf("every node has at least %d peers within %v", peers, time.Since(start).Round(time.Second))
}
