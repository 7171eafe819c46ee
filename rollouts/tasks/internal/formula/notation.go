package formula

import (
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// aliases maps each spelling of a sign or a function to the one that the parser knows.
var aliases = invert(map[string]string{
	"*": `\cdot \times \ast × · ⋅ ∗`, "/": `\div ÷ ⁄ ∕`, "-": `− – —`, "^": `**`,
	"±": `\pm +/- +-`, "∓": `\mp`, "%": `\% \percent`, ":": `\colon`, ",": `; 、`, ".": `。`,
	"≤": `\le \leq \leqslant \leqq <= ⩽`, "≥": `\ge \geq \geqslant \geqq >= ⩾`, "<": `\lt`, ">": `\gt`,
	"≠": `\ne \neq`, "≈": `\approx \simeq`, "=": `== \equiv`, "∈": `\in`,
	"∪": `\cup \bigcup`, "∖": `\setminus \backslash`, "∅": `\emptyset \varnothing`,
	"|": `\vert \lvert \rvert \mid \|`, "[": `\lbrack`, "]": `\rbrack`, `\{`: `\lbrace`, `\}`: `\rbrace`,
	"⟨": `\langle`, "⟩": `\rangle`, "⌊": `\lfloor`, "⌋": `\rfloor`, "⌈": `\lceil`, "⌉": `\rceil`,
	"∞": `\infty infinity Infinity infty inf oo`, "π": `\pi pi Pi`, "°": `\degree \textdegree º`, "'": `\prime ′`,
	"or": `\lor \vee 或 OR`, "and": `\land \wedge 和`, "mod": `\bmod \mod`,
	`\frac`: `\dfrac \tfrac \cfrac`, `\binom`: `\dbinom \tbinom`, `\sqrt`: `sqrt √`, `\cbrt`: `cbrt ∛`, `\overline`: `\bar`,
	`\arcsin`: `asin`, `\arccos`: `acos`, `\arctan`: `atan`, `\floor`: `floor`, `\ceil`: `ceil`,
	`\alpha`: `α alpha`, `\beta`: `β beta`, `\gamma`: `γ gamma`, `\delta`: `δ`, `\epsilon`: `ε \varepsilon`,
	`\theta`: `θ theta \vartheta`, `\lambda`: `λ lambda`, `\mu`: `μ`, `\rho`: `ρ`, `\sigma`: `σ`, `\tau`: `τ`,
	`\phi`: `φ ϕ phi \varphi`, `\omega`: `ω omega`, `\Delta`: `Δ`, `\angle`: `∠`,
})

// Commands by what the lexer and the parser do with them.
var (
	invisible = setOf(`\left \right \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \biggl \biggr \displaystyle \textstyle
		\noindent \! \$ \rm \bf \it \limits \pounds \euro \textdollar`)
	spaces        = setOf(`\, \; \: \quad \qquad ~`)
	mathModes     = setOf(`$ \( \) \[ \]`)
	textCommands  = setOf(`\text \textbf \textit \textrm \textsf \texttt \textnormal \mbox \mathrm \operatorname`)
	styleCommands = setOf(`\mathbf \mathit \mathsf \boldsymbol \bm \boxed \fbox \underline`)
	accents       = setOf(`\overline \hat \dot \ddot \vec \tilde \mathcal \mathbb`)
	letterNames   = setOf(`\alpha \beta \gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi \rho \sigma
		\tau \phi \chi \psi \omega \Gamma \Delta \Theta \Lambda \Sigma \Phi \Psi \Omega \ell \hbar \angle \triangle π ∞`)
)

func setOf(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

// invert turns "name: its spellings" into "spelling: its name".
func invert(spellings map[string]string) map[string]string {
	names := map[string]string{}
	for name, words := range spellings {
		for word := range strings.FieldsSeq(words) {
			names[word] = name
		}
	}
	return names
}

// rewrites are the spellings that span several tokens. Each is tried only on text that holds its cue.
var rewrites = []struct {
	cue     string
	pattern *regexp.Regexp
	with    string
}{
	{`\circ`, regexp.MustCompile(`(?:\{\s*\})?\^\s*(?:\\circ|\{\s*\\circ\s*\})|\\circ\b`), "°"},
	{`\prime`, regexp.MustCompile(`\^\s*\{\s*((?:\\prime\s*)+)\}`), "$1"},
	{`\mathbb`, regexp.MustCompile(`\\mathbb\s*(?:\{\s*R\s*\}|R)`), "ℝ"},
	{"eal", regexp.MustCompile(`(?i)\b(?:all )?real numbers\b|\ball reals\b`), "ℝ"},
	{"solution", regexp.MustCompile(`(?i)\bno (?:real )?solutions?\b`), "∅"},
	{")", regexp.MustCompile(`(\d) \(((?:\pL-)?\pL{3,}(?:[- /]\pL{2,})*)\)$`), "$1 $2"}, // 5 (cats)
	{`\color`, regexp.MustCompile(`\\color\{\w+\}`), ""},
	{"^", regexp.MustCompile(`(\d)\^\{?(?:\\\w+\{)?(st|nd|rd|th)\}*`), "$1$2"},
	{",", regexp.MustCompile(`(\d)(?:,\\!\s*|\{,\})(\d)`), "$1" + groupMark + "$2"},
	{"10", regexp.MustCompile(`(\d) ?[xX] ?(10\^)`), "$1*$2"},
	{".", regexp.MustCompile(`(?i)\b([ap])\.m\b\.?`), "${1}m"},
	{"for", regexp.MustCompile(`(?s),?\s*(?:\\quad\s*)?(?:\\text\s*\{\s*)?\bfor all\b.*`), ""},
	{`\begin`, regexp.MustCompile(`\\begin\s*\{(?:[pb]?matrix\}|smallmatrix\}|array\}\s*\{[lcr| ]*\})`), `\begin `},
	{`\end`, regexp.MustCompile(`\\end\s*\{(?:[pb]?matrix|smallmatrix|array)\}`), `\end `},
	{".", regexp.MustCompile(`\\(?:left|right)\.`), ""},
}

// groupMark stands for a comma that the writer has marked as one between thousands.
const groupMark = "\u2063"

var (
	superscripts    = regexp.MustCompile(`[⁰¹²³⁴-⁹⁺⁻ⁿ]+`)
	subscripts      = regexp.MustCompile(`[₀-₉]+`)
	vulgarFractions = regexp.MustCompile(`[¼-¾⅐-⅞]`)
)

// normalize rewrites typographic and many-token spellings as ones that the lexer knows.
func normalize(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > 127 }) {
		text = superscripts.ReplaceAllString(text, "^{$0}")
		text = subscripts.ReplaceAllString(text, "_{$0}")
		text = vulgarFractions.ReplaceAllStringFunc(text, func(fraction string) string {
			return `\frac{` + strings.Replace(norm.NFKC.String(fraction), "⁄", "}{", 1) + "}"
		})
		text = norm.NFKC.String(strings.NewReplacer("ℝ", `\mathbb{R}`, "º", "°").Replace(text))
	}
	for _, r := range rewrites {
		if strings.Contains(text, r.cue) {
			text = r.pattern.ReplaceAllString(text, r.with)
		}
	}
	return text
}
