package reward

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

const (
	label = `(?:(?:final|overall|total) )?(?:score|rating|reward|grade|verdict)`
	// value may go on with its scale, as in 7/10. The reward is the 7.
	value = `(-?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})|yes|no|true|false|correct|incorrect)(?: ?(?:/|out of) ?\d+(?:\.0)?)?`
)

var (
	decoration = strings.NewReplacer("*", "", "`", "", "#", "", "[[", "", "]]", "", "<score>", "Score: ", "</score>", "")
	bare       = regexp.MustCompile(`(?i)^` + value + `\.?$`)
	// labelled is a sentence of its own that ends a line, which a score that the judge only quotes is not.
	labelled = regexp.MustCompile(`(?i)(?:^|[.!] +)` + label + `(?: is)? ?[:=]? *` + value + `\.?$`)
	words    = map[string]float64{"yes": 1, "true": 1, "correct": 1, "no": 0, "false": 0, "incorrect": 0}
)

// readVerdict finds a judge's score: its whole reply, a field of its JSON, its last line, or the one score that its lines give.
func readVerdict(reply string) (score float64, ok bool) {
	reply = strings.TrimSpace(verify.AfterThought(reply))
	var object struct{ Score, Rating, Reward json.RawMessage }
	if json.Unmarshal([]byte(strings.TrimPrefix(strings.Trim(reply, "`"), "json")), &object) == nil {
		reply = strings.Trim(string(slices.Concat(object.Score, []byte(" "), object.Rating, []byte(" "), object.Reward)), `" `)
	}
	reply = strings.TrimSpace(decoration.Replace(reply))
	if found := bare.FindStringSubmatch(reply); found != nil {
		return scoreOf(found[1]), true
	}
	var scores []float64
	last := false
	for line := range strings.Lines(reply) {
		found := labelled.FindStringSubmatch(strings.TrimSpace(line))
		if last = found != nil; last {
			scores = append(scores, scoreOf(found[1]))
		}
	}
	if scores = slices.Compact(scores); last || len(scores) == 1 {
		return scores[len(scores)-1], true
	}
	return 0, false
}

func scoreOf(text string) float64 {
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return number
	}
	return words[strings.ToLower(text)]
}
