package reward

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

const (
	label = `(?:(?:final|overall|total) )?(?:score|rating|reward|grade|verdict)`
	// value may go on with its scale, as in 7/10.
	value = `(-?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})|yes|no|true|false|correct|incorrect)(?: ?(?:/|out of) ?(\d{1,9})(?:\.0)?)?`
)

var (
	decoration = strings.NewReplacer("*", "", "`", "", "#", "", "[[", "", "]]", "", "<score>", "Score: ", "</score>", "")
	bare       = regexp.MustCompile(`(?i)^` + value + `\.?$`)
	// labelled is a sentence of its own that ends a line, which a score that the judge only quotes is not.
	labelled = regexp.MustCompile(`(?i)(?:^|[.!] +)` + label + `(?: is)? ?[:=]? *` + value + `\.?$`)
	words    = map[string]float64{"yes": 1, "true": 1, "correct": 1, "no": 0, "false": 0, "incorrect": 0}
)

// readVerdict finds a judge's score: its whole reply, a field of its JSON, its last line, or the one score that its lines give.
// If the scale is known to be from 0 to 1, then 7/10 is 0.7 and a bare 7 is no verdict. Otherwise both are 7.
func readVerdict(reply string, unitScale bool) (score float64, ok bool) {
	found, ok := findVerdict(reply)
	if !unitScale {
		return found.score, ok
	}
	if score = found.score / cmp.Or(found.outOf, 1); score < 0 || score > 1 {
		return 0, false
	}
	return score, ok
}

type verdict struct{ score, outOf float64 }

func findVerdict(reply string) (_ verdict, ok bool) {
	reply = strings.TrimSpace(verify.AfterThought(reply))
	var object struct{ Score, Rating, Reward json.RawMessage }
	if json.Unmarshal([]byte(strings.TrimPrefix(strings.Trim(reply, "`"), "json")), &object) == nil {
		reply = strings.Trim(string(slices.Concat(object.Score, []byte(" "), object.Rating, []byte(" "), object.Reward)), `" `)
	}
	reply = strings.TrimSpace(decoration.Replace(reply))
	if found := bare.FindStringSubmatch(reply); found != nil {
		return verdict{scoreOf(found[1]), scoreOf(found[2])}, true
	}
	var scores []verdict
	last := false
	for line := range strings.Lines(reply) {
		found := labelled.FindStringSubmatch(strings.TrimSpace(line))
		if last = found != nil; last {
			scores = append(scores, verdict{scoreOf(found[1]), scoreOf(found[2])})
		}
	}
	if scores = slices.Compact(scores); last || len(scores) == 1 {
		return scores[len(scores)-1], true
	}
	return verdict{}, false
}

func scoreOf(text string) float64 {
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return number
	}
	return words[strings.ToLower(text)]
}
