package builtin

import (
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// The conclusion must be a literal. Were any valid formula accepted, "P or not P"
// or a premise with anything "or"-ed on would always win.
const (
	conclude     = "What follows?"
	concludeLong = "Name one new fact that follows from the premises: a letter, or \"not\" and a letter."
)

var propositionalLogic = Task{
	Name: "propositional_logic", Version: 1, Summary: "Name a new fact that follows from the premises.",
	Levels: []Level{
		direct("one step from a rule and a fact", conclude, 3, 6, oneInference),
		direct("3 premises on 3 letters, one connective each", concludeLong, 4, 6, inference(3, 3, 3, 1)),
		reasoned("2 to 4 premises on 4 letters, two connectives deep"+gymDefault, concludeLong, 384, inference(4, 2, 4, 2)),
		reasoned("4 to 6 premises on 5 letters, three deep", concludeLong, 768, inference(5, 4, 6, 3)),
		reasoned("6 to 9 premises on 6 letters, three deep", concludeLong, 1024, inference(6, 6, 9, 3)),
	},
}

// A proposition is its text and its truth table: bit i says whether it holds in the
// world where variable v is bit v of i. Six variables fill the 64 bits.
type proposition struct {
	text     string
	worlds   uint64
	compound bool
}

func variable(name string, index int) proposition {
	f := proposition{text: name}
	for world := range 64 {
		f.worlds |= uint64(world>>index&1) << world
	}
	return f
}

func (f proposition) not() proposition {
	return proposition{text: "not " + f.operand(), worlds: ^f.worlds}
}

func (f proposition) join(connective string, g proposition) proposition {
	var worlds uint64
	switch connective {
	case "and":
		worlds = f.worlds & g.worlds
	case "or":
		worlds = f.worlds | g.worlds
	case "implies":
		worlds = ^f.worlds | g.worlds
	case "iff":
		worlds = ^(f.worlds ^ g.worlds)
	}
	return proposition{f.operand() + " " + connective + " " + g.operand(), worlds, true}
}

func (f proposition) operand() string {
	if f.compound {
		return "(" + f.text + ")"
	}
	return f.text
}

func entails(premises []proposition, conclusion proposition) bool {
	counterexamples := ^conclusion.worlds
	for _, premise := range premises {
		counterexamples &= premise.worlds
	}
	return counterexamples == 0
}

// variables get random names, so that no constant answer mostly wins.
func variables(r *random, n int) []proposition {
	names := strings.Split("BCDEFGHJKLMNPQRSTUVWXYZ", "")
	shuffle(r, names)
	vars := make([]proposition, n)
	for i := range vars {
		vars[i] = variable(names[i], i)
	}
	return vars
}

// oneInference is modus ponens, modus tollens or a disjunctive syllogism.
func oneInference(r *random) Problem {
	vars := variables(r, 2)
	p, q := vars[0], vars[1]
	problem, _ := inferenceProblem(vars, pick(r,
		[]proposition{p.join("implies", q), p},
		[]proposition{p.join("implies", q.not()), p},
		[]proposition{p.join("implies", q), q.not()},
		[]proposition{p.join("or", q), p.not()},
		[]proposition{p.join("or", q), q.not()},
	))
	return problem
}

func inference(letters, minPremises, maxPremises, depth int) func(*random) Problem {
	return func(r *random) Problem {
		vars := variables(r, letters)
		premises := make([]proposition, r.between(minPremises, maxPremises))
		for {
			for i := range premises {
				premises[i] = randomFormula(r, vars, depth)
			}
			if problem, ok := inferenceProblem(vars, premises); ok {
				return problem
			}
		}
	}
}

func randomFormula(r *random, vars []proposition, depth int) proposition {
	if depth == 0 || r.chance(20) {
		v := pick(r, vars...)
		return pick(r, v, v, v.not())
	}
	left, right := randomFormula(r, vars, depth-1), randomFormula(r, vars, depth-1)
	if left.worlds == right.worlds || left.worlds == ^right.worlds {
		return left
	}
	return left.join(pick(r, "and", "or", "implies", "iff"), right)
}

var negations = strings.NewReplacer("¬", "not ", "~", "not ", "!", "not ", `\neg`, "not ")

// inferenceProblem fails unless exactly one literal follows from the premises
// together and from none alone. So contradictions, under which anything
// follows, and answers copied from a premise are both ruled out.
func inferenceProblem(vars, premises []proposition) (Problem, bool) {
	var conclusions []string
	for _, v := range vars {
		for _, literal := range []proposition{v, v.not()} {
			stated := slices.ContainsFunc(premises, func(p proposition) bool { return p.text == literal.text })
			if stated || !entails(premises, literal) {
				continue
			}
			if slices.ContainsFunc(premises, func(p proposition) bool { return entails([]proposition{p}, literal) }) {
				return Problem{}, false
			}
			conclusions = append(conclusions, literal.text)
		}
	}
	if len(conclusions) != 1 || entails(premises, proposition{}) {
		return Problem{}, false
	}
	texts := make([]string, len(premises))
	for i, premise := range premises {
		texts[i] = premise.text
	}
	accepts := verify.Text(conclusions[0])
	return Problem{
		Key:      strings.Join(slices.Sorted(slices.Values(texts)), ";"),
		Text:     strings.Join(texts, ". ") + ".",
		Answer:   conclusions[0],
		Verifier: func(answer string) bool { return accepts(negations.Replace(answer)) },
	}, true
}
