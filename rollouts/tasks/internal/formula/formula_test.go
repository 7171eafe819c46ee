package formula

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
)

// Each case is a reference, the answers that mean the same, and answers that do not. " ¦ " separates answers.
var cases = []struct{ reference, right, wrong string }{
	// Numbers
	{`\frac{1}{2}`, `0.5 ¦ 1/2 or 0.5 ¦ .5 ¦ 1/2 ¦ \dfrac12 ¦ \tfrac 2 4 ¦ ½ ¦ 2^{-1} ¦ 50\% ¦ {1 \over 2} ¦ \sin 30^\circ`, `0.51 ¦ 12 ¦ -\frac12 ¦ 0.5\% ¦ 0.500001 ¦ 1/0`},
	{`1\frac{4}{5}`, `9/5 ¦ 1 4/5 ¦ 1.8 ¦ 1\frac45 ¦ 1⅘`, `4/5 ¦ 14/5 ¦ 1 8`},
	{`\frac{1}{3}`, `0.\overline{3} ¦ 0.333333 ¦ 0.3333333333333333 ¦ \frac13 \approx 0.33 ¦ 33\frac13\%`, `0.33 ¦ 0.3333 ¦ 0.333335 ¦ 0.33 \approx 1`},
	{`0.1\overline{6}`, `1/6`, `0.16`},
	{`0.30000000000000004`, `0.3`, `0.31`},
	{`10,\!080`, `10080 ¦ 10,080 ¦ 10{,}080 ¦ 10\,080 ¦ 10 080 ¦ 2 \cdot 7! ¦ \$10,080.00`, `10, 80 ¦ 10.080 ¦ 10`},
	{`2.5e9`, `2.5 \times 10^{9} ¦ 2.5 x 10^9 ¦ 2.5×10⁹ ¦ 2.5 billion ¦ 2500000000 ¦ 25E+8`, `2.5 ¦ 2.5e8 ¦ 2.5 million`},
	{`1e-20`, `10^{-20}`, `0 ¦ 2e-20 ¦ \pi \cdot 10^{-21}`},
	{`2e-1`, `0.2 ¦ -1 + 2e`, `2e`},
	{`048`, `48`, `480`},
	{`0`, `\sqrt2\sqrt2 - 2 ¦ \sin\pi ¦ e^{i\pi} + 1 ¦ -0`, `not 0 ¦ maybe 0 ¦ e^{-1000} ¦ 2^{-2000}\pi ¦ 0/0 ¦ x + y = 0 ¦ \emptyset`},
	{`2^{1009}`, `2 \cdot 2^{1008} ¦ 2**1009`, `2^{1009} + 1 ¦ 2^{1008}`},
	{`2^{2^{2017}}`, `2^{ 2^{2017} } ¦ (2)^{(2^{2017})}`, `2^{2^{2018}} ¦ \infty`},
	{`\binom{10}{3}`, `120 ¦ {10 \choose 3} ¦ \frac{10!}{3!7!}`, `\binom{10}{2}`},
	{`52_8`, `52_{8} ¦ 52 ¦ 52₈`, `42 ¦ 52_9`},
	{`3:4`, `3 : 4 ¦ \frac34`, `4:3 ¦ 3`},
	{`4:30 \text{ p.m.}`, `4:30 PM ¦ 4:30`, `2:15 pm ¦ 4:30 a.m.`},

	// Roots, constants and functions
	{`3\sqrt{13}`, `\sqrt{117} ¦ 3 sqrt(13) ¦ 3*sqrt(13) ¦ 3√13 ¦ 3 \cdot 13^{1/2} ¦ 10.816654`, `3\sqrt{12} ¦ 10.82 ¦ 3\sqrt1 3`},
	{`\sqrt[3]{-8}`, `-2 ¦ ∛(-8)`, `2`},
	{`\frac{\pi}{3}`, `\pi/3 ¦ pi/3 ¦ \frac13\pi ¦ \arccos\frac12 ¦ \cos^{-1}(1/2) ¦ \frac{\pi}{3} \text{ radians}`, `60^\circ ¦ \frac{\pi}{6}`},
	{`\log_2 8`, `3 ¦ log2(8) ¦ \frac{\ln 8}{\ln 2} ¦ \lfloor \log 1000 \rfloor`, `\ln 8`},
	{`\ln 2`, `\log 2 ¦ -\ln\frac12`, `\log_{10} 2`},
	{`6 - 5i`, `-5i + 6 ¦ \frac{61}{6+5i} ¦ 6 - 5\mathrm{i}`, `6 + 5i ¦ 6`},
	{`\infty`, `+\infty ¦ infinity`, `-\infty ¦ 1/0`},

	// Units
	{`5`, `5 m ¦ 5cm ¦ 5 \text{ cm}^2 ¦ 5 km/h ¦ 5 apples a day ¦ 5^\circ C ¦ 5\% ¦ 5^{\text{th}} ¦ x = 5 ¦ a + b = 5 ¦ 2 + 3 = 5`,
		`5n ¦ 5 n ¦ 5m ¦ 5x ¦ 5k ¦ 5 bn ¦ 5 million ¦ 5 squared ¦ 5 or 6 ¦ 5, 6 ¦ 5 is wrong ¦ x = 6 = 5 ¦ 2 + 2 = 5 ¦ x > 5 ¦ \pm 5 ¦ 5 April ¦ 5!`},
	{`9s^2`, `9 s^{2} ¦ (3s)^2`, `9 ¦ 9s^3`},
	{`$2 m$`, `2m ¦ m + m`, `2`},
	{`15\mbox{ cm}^2`, `15 ¦ 15 square centimeters ¦ 15 cm²`, `15 m^2 ¦ 15 cm^3`},
	{`90^\circ`, `90 ¦ 90° ¦ 90 \text{ degrees} ¦ \angle ABC = 90^{\circ}`, `90\% ¦ 90 rad`},
	{`25\%`, `25 ¦ 0.25 ¦ 1/4 ¦ 25 percent`, `0.25\% ¦ 2.5`},

	// Expressions
	{`u(t) \sin t + C`, `c + u{\left(t \right)} \sin{\left(t \right)}`, `u(t) \sin t`},
	{`x^2+2x+1`, `(x+1)^2 ¦ 1 + 2*x + x**2 ¦ x² + 2x + 1 ¦ y = (x+1)(x+1)`, `x^2+2x ¦ y^2+2y+1 ¦ X^2+2X+1`},
	{`\frac{abc}{4R}`, `\frac{cba}{4R} ¦ a b c/(4R)`, `\frac{abc}{4r}`},
	{`\sin 2x`, `2\sin x\cos x ¦ sin(2x)`, `2\sin x ¦ x \sin 2`},
	{`|x|`, `\left| -x \right| ¦ \sqrt{x^2} ¦ \max(x, -x)`, `x`},
	{`\lceil n/2 \rceil`, `\left\lfloor \frac{n+1}{2} \right\rfloor`, `n/2 ¦ \lfloor n/2 \rfloor`},
	{`\lfloor n/100 \rfloor`, `\lceil (n-99)/100 \rceil`, `0 ¦ \lfloor n/101 \rfloor`},
	{`\lfloor \log_2 n \rfloor`, `\lceil \log_2(n+1) \rceil - 1`, `\lceil \log_2 n \rceil - 1`},
	{`\binom{2n}{n}`, `\frac{(2n)!}{n!^2}`, `\binom{2n}{n-1}`},
	{`I(0) e^{-t/\tau}`, `\frac{I(0)}{\exp(t/\tau)}`, `0 ¦ I(1) e^{-t/\tau}`},
	{`a_1 + \omega_{n}^2`, `\omega_n^{2} + a_{1}`, `a_2 + \omega_n^2`},

	// Equations and inequalities
	{`x=5`, `5 ¦ 5 = x ¦ x = \frac{10}{2}`, `y = 5 ¦ 2x = 10 ¦ x = 6 ¦ x \ge 5`},
	{`y = 2x + 3`, `2x+3 ¦ f(x) = 3 + 2x ¦ 2x - y + 3 = 0`, `y = 2x ¦ y > 2x + 3 ¦ 0 = 0 ¦ y = y`},
	{`5x - 7y + 4 = 0`, `7y - 5x = 4 ¦ 10x - 14y + 8 = 0`, `0 ¦ 5x + 7y + 4 = 0 ¦ x = x`},
	{`s^2 \le 8r^2`, `8r^2 \geq s^2 ¦ s^2 - 8r^2 <= 0`, `s^2 \ge 8r^2 ¦ s^2 < 8r^2`},
	{`(3,4]`, `3 < x \le 4 ¦ 4 \ge x > 3 ¦ x \in (3, 4] ¦ x > 3 \text{ and } x \le 4 ¦ \{x \mid 3 < x \le 4\}`, `(3,4) ¦ [3,4] ¦ 3, 4 ¦ x > 3 or x \le 4`},
	{`x > 3`, `(3, \infty) ¦ (3, \infty] ¦ 3 < x`, `2x > 6 ¦ y > 3 ¦ x \ge 3 ¦ 3`},
	{`(-\infty, 2) \cup (3, \infty)`, `(3,+\infty)\cup(-\infty,2) ¦ x < 2 \text{ or } x > 3 ¦ (-inf, 2) U (3, inf)`, `(-\infty, 2) ¦ (2, 3)`},
	{`x \neq 2`, `(-\infty,2)\cup(2,\infty) ¦ \mathbb{R} \setminus \{2\} ¦ \mathbb{R} - \{2\}`, `2 ¦ \mathbb{R}`},
	{`(-\infty, \infty)`, `\mathbb{R} ¦ \text{all real numbers}`, `(0, \infty)`},

	// Collections
	{`\left( 3, \frac{\pi}{2} \right)`, `(3, pi/2) ¦ 3, \pi/2 ¦ (r, \theta) = (3, \frac\pi2) ¦ r = 3, \theta = \pi/2`, `(\pi/2, 3) ¦ [3, \pi/2] ¦ \{3, \pi/2\} ¦ 3`},
	{`(2,251,252)`, `(2, 251, 252) ¦ [2, 251, 252]`, `2251252`},
	{`-4,3`, `3, -4 ¦ x = 3 \text{ or } x = -4 ¦ x_1 = 3, x_2 = -4 ¦ \{3, -4\} ¦ -4 and 3 ¦ x = -4, 3`, `3 ¦ -4, 3, 5 ¦ -4.3 ¦ 3, 3`},
	{`100,200`, `100200 ¦ 200, 100`, `100`},
	{`x = 1, y = 2`, `y = 2, x = 1 ¦ (1, 2) ¦ 1, 2`, `x = 2, y = 1 ¦ 2, 1`},
	{`\{1\pm\sqrt{5},-2\}`, `-2, 1 + \sqrt5, 1 - \sqrt5 ¦ {-2, 1 ± √5}`, `1 \pm \sqrt5 ¦ -2, 1 + \sqrt5`},
	{`(1,1), (3,2)`, `\{(3,2), (1,1)\}`, `(1,1), (2,3) ¦ (1,1)`},
	{`\begin{pmatrix} 1/5 \\ -2 \end{pmatrix}`, `(0.2, -2) ¦ \frac15 \begin{bmatrix} 1 \\ -10 \\ \end{bmatrix} ¦ \langle 1/5, -2 \rangle`, `(-2, 1/5)`},
	{`\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}`, `[[1, 2], [3, 4]] ¦ \left[\begin{array}{cc} 1 & 2 \\ 3 & 4 \end{array}\right]`,
		`\begin{pmatrix} 1 & 3 \\ 2 & 4 \end{pmatrix} ¦ (1, 2, 3, 4)`},

	{`\{1, 2\}`, `\{2, 1, 1\} ¦ \{1\} \cup \{2\}`, `\{1, 1\}`},
	{`\emptyset`, `\{\} ¦ \text{no solution}`, `\{0\}`},

	// Words
	{`\text{east}`, `east ¦ \textbf{East}`, `seat ¦ west ¦ east or west`},
	{`\text{(C)}`, `C ¦ (C)`, `D`},
	{`\text{CBAD}`, `CBAD`, `ABCD`},
}

func TestAccepts(t *testing.T) {
	for _, c := range cases {
		want := Parse(c.reference)
		for answer := range strings.SplitSeq(c.right, " ¦ ") {
			if !want.Accepts(Parse(answer)) {
				t.Errorf("%s is refused for %s", answer, c.reference)
			}
		}
		for answer := range strings.SplitSeq(c.wrong, " ¦ ") {
			if want.Accepts(Parse(answer)) {
				t.Errorf("%s is accepted for %s", answer, c.reference)
			}
		}
	}
}

func TestProductsEqualOnlyTheirExpansions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		a, b, c, d := 1+r.IntN(50), r.IntN(99)-49, 1+r.IntN(50), r.IntN(99)-49
		product := Parse(fmt.Sprintf(`(%dx %+d\sqrt2)(%dx %+d\sqrt2)`, a, b, c, d))
		for off := range 2 {
			expansion := fmt.Sprintf(`%dx^2 %+d\sqrt{2}x %+d`, a*c, a*d+b*c, 2*b*d+off)
			if product.Accepts(Parse(expansion)) != (off == 0) {
				t.Fatalf("%s against %s: wrong verdict", expansion, product.spelling)
			}
		}
	}
}

var costly = map[string]string{
	"tower":      `9^{9^{9^9}}`,
	"braces":     strings.Repeat("{", 10_000) + "7" + strings.Repeat("}", 10_000),
	"brackets":   strings.Repeat("(", 1000) + "7" + strings.Repeat(")", 1000),
	"signs":      strings.Repeat("-", 2000) + "7",
	"factorials": strings.Repeat("5000!+", 300) + "x",
	"powers":     strings.Repeat("(x+1/3)^{1500}+", 130) + "1",
	"overflows":  strings.Repeat("3^{65000},", 200) + "1",
	"binomials":  strings.Repeat(`\binom{2000000000}{2500},`, 80) + "1",
	"doubling":   strings.Repeat(`\{\pm`, 22) + "7" + strings.Repeat(`\}`, 22),
	"exponent":   "7e999999999",
	"list":       strings.Repeat("x,", 1000) + "x",
	"equations":  strings.Repeat("(x=", 40) + "8" + strings.Repeat("=y)", 40),
}

// Work that is exponential would run into the test's time limit.
func TestCostlyAnswersAreRefused(t *testing.T) {
	for name, answer := range costly {
		for _, reference := range []string{"7", "x + 7", "x = 7", strings.Repeat("7,", 200) + "7"} {
			if Parse(reference).Accepts(Parse(answer)) {
				t.Errorf("%s is accepted for %.20s", name, reference)
			}
		}
	}
}

func TestNoSequenceOfTokensUpsetsAComparison(t *testing.T) {
	pieces := strings.Fields(`0 1 2 2.5 , , ( ) ( ) [ ] { } \{ \} x y f e + - ^ _ / ! | = < \le \ne \in \approx \pm \cup \setminus
		\infty \frac \sqrt \log \sin \overline \% ° : and or cm \text{ \mathbb{R} \begin{pmatrix} \end{pmatrix} & \\ . 万 (1,2) x>1`)
	r := rand.New(rand.NewPCG(1, 1))
	understood := []Formula{Parse("1")}
	for range 10_000 {
		text := ""
		for range 1 + r.IntN(7) {
			text += pieces[r.IntN(len(pieces))] + " "[:r.IntN(2)]
		}
		f := Parse(text)
		if len(f.readings) == 0 {
			continue
		}
		other := understood[r.IntN(len(understood))]
		f.Accepts(other)
		other.Accepts(f)
		if !f.Accepts(Parse(" " + text + " ")) {
			t.Fatalf("%q does not equal itself", text)
		}
		understood = append(understood, f)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases {
		for answer := range strings.SplitSeq(c.right+" ¦ "+c.wrong, " ¦ ") {
			f.Add(c.reference, answer)
		}
	}
	f.Fuzz(func(t *testing.T, reference, answer string) {
		want, got := Parse(reference), Parse(answer)
		want.Accepts(got)
		got.IsMathematics()
		if got.Spells(Number(big.NewRat(7, 1))) && !Parse("7").Accepts(got) {
			t.Errorf("%q spells 7, but does not equal it", answer)
		}
		if got.spelling != "" && !got.Accepts(Parse(answer)) {
			t.Errorf("%q does not equal itself", answer)
		}
	})
}

func BenchmarkCostly(b *testing.B) {
	want := Parse("x + 7")
	for name, answer := range costly {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				want.Accepts(Parse(answer))
			}
		})
	}
}
