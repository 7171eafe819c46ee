//go:build browser

package serve

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

var (
	screenshots = flag.String("screenshots", "", "save a picture of each page in this folder")
	patience    = flag.Duration("patience", 2*time.Minute, "how long a page may take to show something")
)

// startBrowser runs the Chromium that $CHROMIUM names, or the one on the PATH, with its own traffic off.
func startBrowser(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")),
		chromedp.StartTimeout(3*time.Minute),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	allocator, cancelAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancelAllocator)
	browser, cancel := chromedp.NewContext(allocator)
	t.Cleanup(cancel)
	if err := chromedp.Do(browser); err != nil {
		t.Fatalf("cannot start Chromium; install it, or name it in $CHROMIUM: %v", err)
	}
	return browser
}

type page struct {
	*testing.T
	tab context.Context
}

// openPage loads url in a new tab. Anything on its console fails the test: an exception, a file
// that is missing, or one from outside, which the content policy reports there. A node may stop,
// and a test may name messages that it expects.
func openPage(t *testing.T, browser context.Context, url string, expects ...string) page {
	expected := regexp.MustCompile(strings.Join(append(expects, "net::ERR_"), "|"))
	tab, closeTab := chromedp.NewContext(browser)
	messages, done := chromedp.Console(tab), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && !expected.MatchString(fmt.Sprint(message)) {
				t.Errorf("console: %v", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-done })
	p := page{t, tab}
	p.check(chromedp.Do(tab, chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url)))
	return p
}

func (p page) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p page) click(selector string) {
	p.Helper()
	p.check(chromedp.Do(p.tab, chromedp.Click(chromedp.CSS(selector))))
}

// tabInto presses Tab until the focus is within an element.
func (p page) tabInto(selector string) {
	p.Helper()
	for range 30 {
		p.check(chromedp.Do(p.tab, chromedp.KeyEvent("\t")))
		if evaluate[bool](p, fmt.Sprintf(`find(%q).contains(document.activeElement)`, selector)) {
			return
		}
	}
	p.Fatalf("the focus never reaches %s", selector)
}

// hover moves the mouse to so far across an element, from 0 to 1.
func (p page) hover(selector string, across float64) {
	p.Helper()
	at := evaluate[[2]float64](p, fmt.Sprintf(`find(%q).scrollIntoView({block: "center"});
		const box = find(%[1]q).getBoundingClientRect(); [box.x + %v * box.width, box.y + box.height / 2]`, selector, across))
	p.check(chromedp.Do(p.tab, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1])))
}

// evaluate runs JavaScript, which may call find, all, text and count with a selector.
func evaluate[T any](p page, script string) T {
	p.Helper()
	value, err := chromedp.Run(p.tab, chromedp.Evaluate[T](`{
		const find = (selector) => document.querySelector(selector);
		const all = (selector) => [...document.querySelectorAll(selector)];
		const text = (selector) => find(selector)?.innerText ?? "";
		const count = (selector) => all(selector).length;
		`+script+`
	}`))
	p.check(err)
	return value
}

func (p page) do(script string) {
	p.Helper()
	evaluate[bool](p, script+"; true")
}

// await waits for a JavaScript condition.
func (p page) await(condition string) {
	p.Helper()
	for deadline := time.Now().Add(*patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if evaluate[bool](p, "Boolean("+condition+")") {
			return
		}
	}
	p.Fatalf("never true: %s\non the page: %q", condition, evaluate[string](p, `text("body")`))
}

// shows waits until an element has each of these texts.
func (p page) shows(selector string, texts ...string) {
	p.Helper()
	for _, text := range texts {
		p.await(fmt.Sprintf(`text(%q).includes(%q)`, selector, text))
	}
}

func (p page) onPhone() {
	p.Helper()
	p.check(chromedp.Do(p.tab, chromedp.EmulateViewport(380, 900, chromedp.EmulateTouch)))
}

// inEveryLook checks the page on a dark phone and on a light desktop, and leaves it on the second.
func (p page) inEveryLook() {
	p.Helper()
	p.await(`!/NaN|undefined|null|Infinity/.test(document.body.outerHTML)`)
	p.onPhone()
	p.look("dark", "rgb(15, 17, 20)", 380)
	p.await(`all("button").every((button) => !button.checkVisibility() || button.offsetHeight >= 44)`)
	p.await(`all("#members, #members td").every((cell) => cell.scrollWidth <= cell.clientWidth)`)
	p.check(chromedp.Do(p.tab, chromedp.EmulateViewport(1280, 900)))
	p.look("light", "rgb(246, 245, 241)", 1280)
}

// illegible lists the text that is under 12 px, or has less than WCAG's contrast of 4.5 with what lies behind it.
const illegible = `
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
	const luminance = (layers) => {
		for (const colour of layers) {
			canvas.fillStyle = colour;
			canvas.fillRect(0, 0, 1, 1);
		}
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b;
	};
	const behind = (element) => (element === document.documentElement ? [] : [...behind(element.parentElement), getComputedStyle(element).backgroundColor]);
	const hasText = (element) => [...element.childNodes].some((child) => child instanceof Text && child.data.trim());
	const faults = all("body *:not(title)").filter((element) => hasText(element) && element.checkVisibility()).flatMap((element) => {
		const style = getComputedStyle(element);
		const layers = element.matches(".mark") ? [getComputedStyle(element.previousSibling).fill] : behind(element);
		const shades = [luminance(layers), luminance([element instanceof SVGElement ? style.fill : style.color])];
		const contrast = (Math.max(...shades) + 0.05) / (Math.min(...shades) + 0.05);
		return parseFloat(style.fontSize) < 12 || contrast < 4.5 ? [element.tagName + " " + element.textContent + ": " + style.fontSize + ", " + contrast.toFixed(1)] : [];
	});
	faults.slice(0, 10)`

func (p page) look(scheme, background string, width int) {
	p.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(p.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	p.check(err)
	p.await(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor === %q`, background))
	p.await(fmt.Sprintf(`innerWidth === %d && document.documentElement.scrollWidth <= innerWidth`, width))
	if faults := evaluate[[]string](p, illegible); len(faults) > 0 {
		p.Errorf("hard to read in the %s scheme: %q", scheme, faults)
	}
	if *screenshots != "" {
		picture, err := chromedp.Run(p.tab, chromedp.FullScreenshot(100))
		p.check(err)
		p.check(os.WriteFile(filepath.Join(*screenshots, filepath.Base(p.Name())+"-"+scheme+".png"), picture, 0o644))
	}
}
