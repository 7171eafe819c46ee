package builtin

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"math"
	"math/big"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"starling/rollouts/tasks/internal/formula"
)

// A gymItem is a line that scripts/gym_items.py wrote.
type gymItem struct {
	Task, Question, Answer string
	Metadata               struct {
		Task, Expression, Ordinal, Weekday string
		Year, Month                        int
		Numerator, Denominator             int
		Matrix                             [][]int
		Premises                           []string
		Verdicts                           map[string]bool

		Source     string `json:"source_repr"`
		SourceBase int    `json:"source_base"`
		TargetBase int    `json:"target_base"`
		Program    string `json:"bf_program"`
		Start      string `json:"start_date"`
		End        string `json:"end_date"`
		Target     string `json:"target_date"`
		Offset     int    `json:"offset_days"`
		FirstDay   string `json:"first_day"`
		Rule       string `json:"task_name"`

		Test struct{ Input row } `json:"test_example"`
	}
}

const agrees = "agrees"

// TestAgainstReasoningGym solves Reasoning Gym's items with our solvers. Each
// comparison returns agrees, a known reason for a difference, or "".
func TestAgainstReasoningGym(t *testing.T) {
	path := os.Getenv("STARLING_GYM_ITEMS")
	if path == "" {
		t.Skip("set STARLING_GYM_ITEMS to the output of scripts/gym_items.py")
	}
	items, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	tally := map[string]map[string]int{}
	for line := range strings.Lines(string(items)) {
		var item gymItem
		if err := json.Unmarshal([]byte(line), &item); err != nil {
			t.Fatal(err)
		}
		outcome := item.compare()
		if outcome == "" {
			t.Errorf("we disagree on %s: %+v", item.Answer, item.Metadata)
		}
		if tally[item.Task] == nil {
			tally[item.Task] = map[string]int{}
		}
		tally[item.Task][outcome]++
	}
	for _, task := range All {
		if task.Family == "" {
			if t.Log(task.Name, tally[task.Name]); tally[task.Name][agrees] == 0 {
				t.Errorf("no item of %s was compared", task.Name)
			}
		}
	}
}

func agreesIf(same bool) string {
	if same {
		return agrees
	}
	return ""
}

func (item gymItem) compare() string {
	switch m := item.Metadata; item.Task {
	case "base_conversion":
		value, _ := strconv.ParseInt(m.Source, m.SourceBase, 64)
		return agreesIf(conversionOf(int(value), m.SourceBase, m.TargetBase).Verifier(item.Answer))
	case "basic_arithmetic":
		return item.compareArithmetic()
	case "bf":
		output, _ := runBF(m.Program)
		return agreesIf(output == item.Answer)
	case "binary_matrix":
		distances := writeCells(nearestZero(slices.Concat(m.Matrix...), len(m.Matrix)), len(m.Matrix), " ")
		return agreesIf(distances == strings.ReplaceAll(item.Answer, "\n", " / "))
	case "fraction_simplification":
		factor := gcd(m.Numerator, m.Denominator)
		terms := regexp.MustCompile(`\d+`).FindAllString(item.Answer, -1)
		return agreesIf(fmt.Sprint(terms) == fmt.Sprint([]int{m.Numerator / factor, m.Denominator / factor}))
	case "decimal_arithmetic":
		return item.compareDecimal()
	case "calendar_arithmetic":
		return item.compareCalendar()
	case "propositional_logic":
		return item.compareLogic()
	}
	return item.compareArc()
}

// floored evaluates an expression of integers as Python does with "//", which rounds each quotient down.
func floored(e ast.Expr) *big.Int {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return floored(e.X)
	case *ast.UnaryExpr:
		return new(big.Int).Neg(floored(e.X))
	case *ast.BinaryExpr:
		value := formula.Evaluate(fmt.Sprintf("(%d)%s(%d)", floored(e.X), e.Op, floored(e.Y)))
		return new(big.Int).Div(value.Num(), value.Denom())
	}
	return formula.Evaluate(e.(*ast.BasicLit).Value).Num()
}

func (item gymItem) compareArithmetic() string {
	tree, err := parser.ParseExpr(strings.ReplaceAll(item.Metadata.Expression, "-", "- "))
	if err != nil {
		return ""
	}
	switch item.Answer {
	case formula.Evaluate(item.Metadata.Expression).RatString():
		return agrees
	case floored(tree).String():
		return "it rounds a quotient down without saying so"
	}
	return ""
}

func (item gymItem) compareDecimal() string {
	_, expression, _ := strings.Cut(strings.TrimSuffix(item.Question, " = ?"), "\n")
	ours, _ := formula.Evaluate(expression).Float64()
	theirs, _ := strconv.ParseFloat(item.Answer, 64)
	switch {
	case fmt.Sprintf("%.11e", ours) == fmt.Sprintf("%.11e", theirs):
		return agrees
	case math.Abs(ours-theirs) <= 1e-8*math.Abs(ours):
		return "it rounds every step to 12 digits, and we are exact"
	}
	return ""
}

func (item gymItem) compareCalendar() string {
	m := item.Metadata
	day := func(text string) time.Time { d, _ := time.Parse(time.DateOnly, text); return d }
	weekday := func(name string) time.Weekday {
		return time.Weekday(strings.Index("SunMonTueWedThuFriSat", name[:3]) / 3)
	}
	span := int(day(m.End).Sub(day(m.Start)).Hours() / 24)
	var p Problem
	switch m.Task {
	case "weekday_offset":
		p = weekdayOffset(day(m.Start), m.Offset)
	case "weekday_of_date":
		p = weekdayProblem("", "", day(m.Target))
	case "weekday_of_date_from_first_date": // it makes up January 1's weekday, so find a year that has it
		year := 2022
		for date(year, time.January, 1).Weekday() != weekday(m.FirstDay) || leapYear(year).Answer == "yes" {
			year++
		}
		p = weekdayFromNewYear(day(m.Target).AddDate(year-2022, 0, 0))
	case "recurring_event_day":
		n := 1 + slices.Index([]string{"first", "second", "third", "fourth"}, m.Ordinal)
		if n == 0 {
			return "asks for a last weekday, which we do not"
		}
		p = nthWeekday(m.Year, time.Month(m.Month), n, weekday(m.Weekday))
	case "count_days":
		names := regexp.MustCompile(`[A-Z][a-z]+days?[^,]`).FindAllString(item.Question, -1)
		p = countDays(day(m.Start), span, "", weekday(names[0]), weekday(names[0]))
	case "count_business_days":
		p = countDays(day(m.Start), span, "", time.Monday, time.Friday)
	case "is_leap_year":
		p = leapYear(m.Year)
	}
	return agreesIf(p.Verifier(item.Answer))
}

func (item gymItem) compareLogic() string {
	var premises []proposition
	for _, premise := range item.Metadata.Premises {
		premises = append(premises, parseFormula(strings.NewReader(strings.ReplaceAll(premise, " ", ""))))
	}
	for conclusion, follows := range item.Metadata.Verdicts {
		if entails(premises, parseFormula(strings.NewReader(strings.ReplaceAll(conclusion, " ", "")))) != follows {
			return ""
		}
	}
	return agrees
}

// parseFormula reads a formula that has brackets around every connective.
func parseFormula(text *strings.Reader) proposition {
	next := func() rune { r, _, _ := text.ReadRune(); return r }
	switch first := next(); first {
	case '¬':
		return parseFormula(text).not()
	case '(':
		defer next()
		left := parseFormula(text)
		connective := map[rune]string{'∧': "and", '∨': "or", '→': "implies", '↔': "iff"}[next()]
		return left.join(connective, parseFormula(text))
	default:
		return variable(string(first), int(first-'P'))
	}
}

// compareArc covers the items whose named rule is also one of ours. In
// its names "right" means not mirrored, whichever way the cells move.
func (item gymItem) compareArc() string {
	shared := map[string]string{
		`^move_(\d)pix_\w+_right$`: "shift $1", `^move_(\d)pix_\w+_left$`: "shift $1, mirrored",
		`^gravity_right$`: "fall", `^gravity_left$`: "fall, mirrored",
		`^gravity_counting_right$`: "count", `^gravity_counting_left$`: "count, mirrored",
		`^gravity_one_step_right$`: "fall one step", `^gravity_one_step_left$`: "fall one step, mirrored",
		`^move_block_by_own_size_right$`: "jump", `^move_block_by_own_size_left$`: "jump, mirrored",
		`^change_to_five.*`: "recolour 5", `^two_points_and_fill(?:_right|_left)?$`: "fill",
		`^two_points_and_fill_inv.*`: "hollow", `^paint_biggest_block.*`: "mark longest",
	}
	for pattern, name := range shared {
		if theirs := regexp.MustCompile(pattern); theirs.MatchString(item.Metadata.Rule) {
			name = theirs.ReplaceAllString(item.Metadata.Rule, name)
			for _, rule := range slices.Concat(arcRules...) {
				if input := item.Metadata.Test.Input; rule.name == name {
					return agreesIf(writeCells(rule.apply(input), len(input), " ") == item.Answer)
				}
			}
		}
	}
	return "its rule is not one of ours"
}
