package builtin

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"starling/rollouts/tasks/internal/formula"
	"starling/rollouts/tasks/internal/verify"
)

// eachLevel tests the levels of the search tasks, or of all the others.
func eachLevel(t *testing.T, search bool, test func(t *testing.T, problems []Problem)) {
	for _, task := range All {
		if (task.Family == Search) != search || task.Family == Agent {
			continue
		}
		for level := 1; level <= len(task.Levels); level++ {
			t.Run(fmt.Sprint(task.Name, ":", level), func(t *testing.T) {
				problems := make([]Problem, 100)
				for seed := range problems {
					problems[seed] = task.Generate(level, uint64(seed))
				}
				test(t, problems)
			})
		}
	}
}

// offByOne changes an answer's last character to its neighbour.
func offByOne(answer string) string {
	last := len(answer) - 1
	if strings.ContainsRune("9zZ", rune(answer[last])) {
		return answer[:last] + string(answer[last]-1)
	}
	return answer[:last] + string(answer[last]+1)
}

func TestOnlyTheRightAnswerWins(t *testing.T) {
	eachLevel(t, false, func(t *testing.T, problems []Problem) {
		for _, p := range problems {
			for _, form := range []string{"%s", " %s.\n", "Hmm.\n<answer>%s</answer>", `So \boxed{%s}`, "#### %s"} {
				if completion := fmt.Sprintf(form, p.Answer); !verify.Strict(p.Verifier, completion) {
					t.Fatalf("%q: %q earns nothing", p.Text, completion)
				}
			}
			near := offByOne(p.Answer)
			wrong := []string{"", "<answer></answer>", p.Text, "<answer>" + p.Text + "</answer>", near, "1" + p.Answer,
				p.Answer + " or " + near, near + ", " + p.Answer, `\boxed{` + near + `} or \boxed{` + p.Answer + "}"}
			if p.Answer != "0" {
				wrong = append(wrong, "-"+p.Answer)
			}
			if strings.HasSuffix(p.Text, ".") {
				wrong = append(wrong, strings.Split(p.Text, ". ")...) // the premises
			}
			for _, completion := range wrong {
				if verify.Strict(p.Verifier, completion) {
					t.Fatalf("%q: %q earns a reward, but the answer is %q", p.Text, completion, p.Answer)
				}
			}
		}
	})
}

func TestNoConstantAnswerMostlyWins(t *testing.T) {
	eachLevel(t, false, func(t *testing.T, problems []Problem) {
		wins := map[string]int{}
		for _, p := range problems {
			if wins[p.Answer]++; wins[p.Answer] > len(problems)/3 {
				t.Fatalf("%q wins more than a third of the problems", p.Answer)
			}
		}
	})
}

func TestAnswersFitTheirRoom(t *testing.T) {
	for _, task := range All {
		for i, level := range task.Levels {
			for seed := range uint64(100) {
				answer := task.Generate(i+1, seed).Example()
				if task.Family == Search {
					answer = strings.ReplaceAll(answer, " ", "")
				}
				tokens := len(answer) + 1 // a byte a token, and the end
				if strings.HasSuffix(answer, "day") {
					tokens = 4
				}
				if tokens > level.MaxTokens || strings.Contains(answer, "\n") {
					t.Fatalf("%s:%d: %q does not fit one line of %d tokens", task.Name, i+1, answer, level.MaxTokens)
				}
			}
		}
	}
}

func TestEvaluate(t *testing.T) {
	for expression, want := range map[string]string{
		"2 + 3 * 4": "14", "(2 + 3) * 4": "20", "8 - 3 - 2": "3", "8 / 4 / 2": "1", "2 - -3": "5", "-(1 + 2) * 0.5": "-3/2", "0.1 + 0.2": "3/10",
	} {
		if got := formula.Evaluate(expression).RatString(); got != want {
			t.Errorf("%s = %s, want %s", expression, got, want)
		}
	}
	if value := formula.Evaluate("1 / (2 - 2)"); value != nil {
		t.Errorf("a division by zero gave %s", value)
	}
}

func TestIntegerDivisionIsExact(t *testing.T) {
	for level := 3; level <= 5; level++ {
		for seed := range uint64(300) {
			p := basicArithmetic.Generate(level, seed)
			if _, ok := new(big.Int).SetString(p.Answer, 10); !ok {
				t.Fatalf("%s %s", p.Text, p.Answer)
			}
		}
	}
}

func TestLogicRefusesUnfairPremises(t *testing.T) {
	p, q := variable("P", 0), variable("Q", 1)
	for name, premises := range map[string][]proposition{
		"a contradiction":       {p, p.not()},
		"nothing follows":       {p.join("or", q)},
		"only a premise":        {p, q.join("implies", p)},
		"one premise tells all": {p, q.join("and", p)},
	} {
		if problem, ok := inferenceProblem([]proposition{p, q}, premises); ok {
			t.Errorf("%s: %q was asked", name, problem.Text)
		}
	}
	problem, _ := inferenceProblem([]proposition{p, q}, []proposition{p.join("implies", q), q.not()})
	for answer, want := range map[string]bool{"not P": true, "¬P": true, "~P": true, "P": false, "not Q": false, "P or not P": false} {
		if problem.Verifier(answer) != want {
			t.Errorf("%q: accepted is not %v", answer, want)
		}
	}
}

func TestEachArcRule(t *testing.T) {
	cases := map[string]string{
		"recolour 5": "0330201 0550505", "shift 1": "0330004 4033000", "shift 2": "0330040 4003300", "shift 3": "0330000 0000330",
		"fall": "0302041 3241000", "fall one step": "1032004 1320040", "count": "0302041 1111000", "jump": "0444000 0000444",
		"slide to dot": "3300010 0003310", "grow to dot": "0330010 0333310", "mirror": "1200300 0030021", "fill": "0400040 0444440",
		"hollow": "0666660 0600060", "keep longest": "2022202 0022200", "mark longest": "2022202 2011102",
	}
	parse := func(text string) (cells row) {
		for _, digit := range text {
			cells = append(cells, int(digit-'0'))
		}
		return cells
	}
	for _, family := range arcRules {
		for _, rule := range family {
			name, mirrored := strings.CutSuffix(rule.name, ", mirrored")
			example := cases[name]
			if colour, ok := strings.CutPrefix(name, "recolour "); ok {
				example = strings.ReplaceAll(cases["recolour 5"], "5", colour)
			}
			before, after, ok := strings.Cut(example, " ")
			if !ok {
				t.Fatalf("the rule %q has no case", rule.name)
			}
			input, want := parse(before), parse(after)
			if mirrored {
				input, want = mirror(input), mirror(want)
			}
			if got := rule.apply(input); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s: %v became %v, want %v", rule.name, input, got, want)
			}
		}
	}
}

func TestArcRefusesExamplesThatFitTwoRules(t *testing.T) {
	// A block of one cell that moves one place may be shifting, or jumping its own length.
	examples := []row{{3, 0, 0, 0, 0, 0}, {0, 4, 0, 0, 0, 0}, {0, 0, 0, 5, 0, 0}}
	if fair(shiftRule(1), examples, row{6, 6, 0, 0, 0, 0}) {
		t.Error("the examples do not settle a block of two")
	}
	if !fair(shiftRule(1), examples, row{0, 0, 6, 0, 0, 0}) {
		t.Error("the examples do settle a block of one")
	}
}
