package builtin

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/env"
	"starling/rollouts/tasks/internal/formula"
	"starling/rollouts/tasks/internal/verify"
)

const useCalculator = "Use the calculator, then answer with the number alone."

var calculator = Task{
	Name: "calculator", Version: 1, Family: Agent, Summary: "Do large sums, with a calculator to call.",
	Levels: []Level{
		direct("two numbers of 3 to 5 digits", useCalculator, 0, 128, sumOf(2)),
		direct("four such numbers, with brackets", useCalculator, 0, 256, sumOf(4)),
	},
}

var calculatorTool = env.Tool{
	Name: "calculator", Description: "Evaluates arithmetic.",
	Parameters: []byte(`{"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]}`),
}

func sumOf(terms int) func(*random) Problem {
	return func(r *random) Problem {
		number := func() string { return strconv.Itoa(r.between(100, pow10(r.between(3, 5))-1)) }
		expression, _ := expressionMaker{random: r, operators: "+-*", number: number}.expression(terms)
		value := formula.Evaluate(expression)
		solution := []env.Action{
			{Tool: calculatorTool.Name, Arguments: fmt.Appendf(nil, `{"expression": %q}`, expression)},
			{Text: value.RatString()},
		}
		step := func(a env.Action) env.Observation {
			switch {
			case a.Tool != "":
				return env.Observation{Text: answerCall(a.Arguments)}
			case verify.Strict(verify.Number(value), a.Text):
				return env.Observation{Reward: 1, Done: true}
			}
			return env.Observation{Done: true}
		}
		return Problem{
			Key: expressionKey(expression), Text: "What is " + expression + "?", Answer: value.RatString(),
			Compact: strings.ReplaceAll(expression, " ", "") + "=",
			Game: &Game{
				Tools: []env.Tool{calculatorTool}, Turns: 4, Start: func() Step { return step },
				Solution: solution, Rewrite: func([]env.Action) []env.Action { return solution },
			},
		}
	}
}

// answerCall answers a call, whoever made it.
func answerCall(arguments json.RawMessage) string {
	const longest = 200 // bytes, which bounds the work
	var call struct{ Expression string }
	if json.Unmarshal(arguments, &call) != nil || call.Expression == "" || len(call.Expression) > longest {
		return fmt.Sprintf(`Error: "expression" must be a text of 1 to %d characters.`, longest)
	}
	switch value := formula.Evaluate(call.Expression); {
	case value == nil:
		return "Error: use only numbers, + - * / and brackets, and do not divide by zero."
	case value.IsInt():
		return value.RatString()
	default:
		return strings.TrimSuffix(strings.TrimRight(value.FloatString(10), "0"), ".")
	}
}
