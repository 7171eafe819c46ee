//go:build browser

package serve

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var starling = flag.String("starling", "", "the binary whose testnet the dashboard follows")

// TestDashboardOfATestnet follows a real testnet at full speed, through its end and a restart.
func TestDashboardOfATestnet(t *testing.T) {
	if *starling == "" {
		t.Skip("needs -starling FILE")
	}
	browser, dir := startBrowser(t), t.TempDir()
	first := startTestnet(t, dir, "--duration", "5m")
	p := openPage(t, browser, first.await(`Dashboard: (\S+)`)[1])
	p.await(`count("#graph .arrow") === 6 && count("#groups button") > 0`)

	const figures = `text("#figures")`
	p.tabInto("#groups")
	p.do(`window.before = [document.activeElement, text("#groups"), ` + figures + `]`)
	p.await(figures + ` !== before[2]`)
	p.await(`document.activeElement === before[0] && text("#groups") === before[1]`)
	p.click("#follow")

	// The page is in a hidden tab when the process ends.
	p.do(`Object.defineProperty(document, "hidden", { value: true, configurable: true }); before = ` + figures)
	p.await(figures + ` !== before`)
	first.stop()
	p.agreesWith(first, "Stopped")
	p.do(`delete document.hidden`)

	rounds := evaluate[int](p, `Math.max(...all("[data-label=Round]").map((cell) => cell.innerText.replace(",", "")))`)
	second := startTestnet(t, dir, "--rounds", fmt.Sprint(rounds+20), "--stay")
	second.await("The dashboard stays")
	p.agreesWith(second, "Finished")
	p.inEveryLook()

	p.check(chromedp.Do(p.tab, chromedp.SendKeys(chromedp.CSS("#question"), "max 1911\r")))
	p.await(`count("#answers small") === 0 && all("#answers samp").filter((answer) => answer.innerText.trim()).length === 2`)
	p.inEveryLook()
	second.stop()
}

// TestDashboardOfATestnetsEnd follows a paced testnet until it is killed, and then one whose time runs out.
func TestDashboardOfATestnetsEnd(t *testing.T) {
	if *starling == "" {
		t.Skip("needs -starling FILE")
	}
	dir := t.TempDir()
	killed := startTestnet(t, dir, "--tasks", "countdown:1", "--duration", "5m", "--min-round-time", "2s")
	p := openPage(t, startBrowser(t), killed.await(`Dashboard: (\S+)`)[1])
	p.await(`all("[data-label=State]").map((cell) => cell.innerText).join() === "training,training,training"`)

	// A Countdown question, copied as the page shows it, is answered with an expression of its numbers.
	p.await(`text(".asked").startsWith("Make ")`)
	p.do(`window.numbers = text(".asked").split("from")[1].match(/\d/g); find("#question").value = text(".asked"); find("#ask-form").requestSubmit()`)
	p.await(`count("#answers small") === 0 && text("#answers .trained samp").match(/\d/g)?.every((digit) => numbers.includes(digit))`)

	noError(t, killed.command.Process.Kill())
	p.await(`text("#state") === "Not running" && !text("#headline").includes("next at")`)
	p.await(`all("[data-label=State], [data-label=Peers]").map((cell) => cell.innerText).join() === Array(3).fill("not running,–").join()`)

	startTestnet(t, dir, "--tasks", "countdown:1", "--duration", "5s", "--stay")
	p.await(`text("#state") === "Finished"`)
}

// agreesWith checks an ended testnet's page against its table in the terminal, and against itself.
func (p page) agreesWith(r run, state string) {
	p.Helper()
	mean := r.await(`mean +(\S+%) +(\S+%) +[+-](\S+)`)
	p.await(fmt.Sprintf(`text("#state") === %q`, state))
	p.shows("#headline", "from "+mean[1], mean[2], mean[3]+" points")
	p.await(`!text("#warnings") && all("[data-label=Peers]").every((cell) => cell.innerText === "2")`)
	const given = `all("[data-label='Given to peers']").reduce((sum, cell) => sum + Number(cell.innerText.replace(",", "")), 0)`
	p.await(given + ` > 0 && text("#balance").includes("Given to peers\n" + ` + given + `.toLocaleString("en"))`)
}

// A run is a starling process, whose output goes to a file.
type run struct {
	*testing.T
	command *exec.Cmd
	output  string
}

func startTestnet(t *testing.T, dir string, flags ...string) run {
	// The starter's score dips in its first rounds. At so low a rate, these frequent exams find nothing to warn of.
	flags = append([]string{"testnet", "--nodes", "3", "--device", "cpu", "--lr", "1e-5", "--eval-questions", "60", "--eval-every", "10", "--dir", dir}, flags...)
	r := run{t, exec.CommandContext(t.Context(), *starling, flags...), filepath.Join(t.TempDir(), "output")}
	output, err := os.Create(r.output)
	noError(t, err)
	t.Cleanup(func() { _, _ = r.command.Wait(), output.Close() })
	r.command.Stdout, r.command.Stderr = output, output
	noError(t, r.command.Start())
	return r
}

// await returns the first match of a pattern in the output, once there is one.
func (r run) await(pattern string) []string {
	r.Helper()
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		output, err := os.ReadFile(r.output)
		noError(r.T, err)
		if match := regexp.MustCompile(pattern).FindStringSubmatch(string(output)); match != nil {
			return match
		}
		if time.Now().After(deadline) {
			r.Fatalf("no %s in:\n%s", pattern, output)
		}
	}
}

func (r run) stop() {
	r.Helper()
	noError(r.T, r.command.Process.Signal(os.Interrupt))
	noError(r.T, r.command.Wait())
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
