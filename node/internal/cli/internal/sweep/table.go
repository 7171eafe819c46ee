package sweep

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"starling/node/internal/cli/internal/terminal"
)

// String lays the summary out as a table, and adds one by task if the nodes started unlike.
func (s Summary) String() string {
	var t terminal.Table
	t.Row("Arm", "Test %", "Gain", "Greedy %", "Gain", "Reward", "Reward gain %", "Tokens", "Seconds", "Tokens to match", "Seconds to match")
	for _, a := range s.Arms {
		tokens, seconds := a.TokensShare.format("", 2, 1), a.SecondsShare.format("", 2, 1)
		if a.Gain != nil && a.Matched < s.Seeds {
			tokens = fmt.Sprintf("seeds: %d of %d", a.Matched, s.Seeds)
		}
		t.Row(a.Name, a.Accuracy.format("", 1, 100), a.Gain.format("+", 1, 100), a.Greedy.format("", 1, 100), a.GreedyGain.format("+", 1, 100),
			a.Reward.format("", 1, 1), a.RewardGain.format("+", 1, 100),
			fmt.Sprintf("%.0f", a.Tokens.Mean), fmt.Sprintf("%.2f", a.Seconds.Mean), tokens, seconds)
	}
	text := t.String()
	if len(s.Arms[0].Starts) > 1 {
		text += "\n" + s.byStart()
	}
	if s.Seeds > 1 {
		text += fmt.Sprintf("\nFigures are for the average node, with 95%% intervals across %d seeds.\n", s.Seeds)
	} else {
		text += "\nFigures are for the average node. One seed gives no intervals.\n"
	}
	if s.Baseline != "" {
		text += fmt.Sprintf("Gains are over %s; \"to match\" is the cost of rising to its final accuracy, as a share of its own.\n", s.Baseline)
	}
	if slices.ContainsFunc(s.Arms, func(a ArmSummary) bool { return !a.Even }) {
		text += "With the curriculum, arms earn their reward on unlike questions.\n"
	}
	return text
}

func (s Summary) byStart() string {
	var t terminal.Table
	tasks := slices.Sorted(maps.Keys(s.Arms[0].Tasks))
	header := []any{"Start", "Arm", "Test %", "Gain"}
	for _, task := range tasks {
		header = append(header, task)
	}
	t.Row(header...)
	for i := range s.Arms[0].Starts {
		for _, a := range s.Arms {
			start := a.Starts[i]
			row := []any{start.Name, a.Name, start.Accuracy.format("", 1, 100), start.Gain.format("+", 1, 100)}
			for _, task := range tasks {
				row = append(row, fmt.Sprintf("%.0f", 100*start.Tasks[task].Mean))
			}
			t.Row(row...)
		}
	}
	return t.String()
}

// curvesCSV has a row for each evaluation of each node.
func curvesCSV(s Setup, arms []armRuns) []byte {
	columns := []string{"round", "validation_accuracy", "generated_tokens", "compute_seconds", "cumulative_reward", "groups_trained_foreign"}
	return nodesCSV(s, arms, columns, func(t trace) (rows [][]string) {
		for _, p := range t.Curve {
			rows = append(rows, []string{strconv.Itoa(p.Round), number(p.Accuracy), number(p.Tokens), number(p.Seconds), number(p.Reward), number(p.Foreign)})
		}
		return rows
	})
}

// testCSV has a row for each task of each node, and one with no task for them all.
func testCSV(s Setup, arms []armRuns) []byte {
	return nodesCSV(s, arms, []string{"task", "test_accuracy", "greedy_accuracy"}, func(t trace) [][]string {
		rows := [][]string{{"", number(t.Test.Accuracy), number(t.Greedy.Accuracy)}}
		for _, task := range slices.Sorted(maps.Keys(t.Test.Tasks)) {
			rows = append(rows, []string{cell(task), number(t.Test.Tasks[task]), number(t.Greedy.Tasks[task])})
		}
		return rows
	})
}

// nodesCSV writes each node's rows, after columns that say whose they are.
func nodesCSV(s Setup, arms []armRuns, columns []string, rows func(trace) [][]string) []byte {
	records := [][]string{append([]string{"arm", "local", "external", "rule", "seed", "node", "start"}, columns...)}
	for _, r := range slices.Concat(arms...) {
		for i, t := range r.Nodes {
			whose := []string{r.Arm.String(), strconv.Itoa(r.Arm.Local), strconv.Itoa(r.Arm.External), r.Arm.Rule, fmt.Sprint(r.Seed), strconv.Itoa(i + 1), cell(s.startName(i))}
			for _, row := range rows(t) {
				records = append(records, slices.Concat(whose, row))
			}
		}
	}
	var out bytes.Buffer
	_ = csv.NewWriter(&out).WriteAll(records) // a buffer never fails
	return out.Bytes()
}

// cell keeps a user's name for a file or model from being run by a spreadsheet or a terminal.
func cell(text string) string {
	if text = terminal.Line(text); strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}

func number(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
