package dataset

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// The standard shapes of data: which columns hold which part of a question, the likeliest first. A new name goes at
// the end of its list, since rows that were read from another column would be other rows to every peer.
var (
	promptNames = strings.Fields(`prompt question.stem question problem messages conversations instruction input query
		text sentence ctx goal`)
	contextNames = strings.Fields("context passage body article story paragraph") // go before the prompt
	// These may belong in it, but nothing says where.
	notedNames = strings.Fields("numbers premise hypothesis candidates choice_list answers answer0 answer1 answer2 answer3")

	answerNames   = strings.Fields("reward_model.ground_truth answer final_answer ground_truth target")
	doubtfulNames = strings.Fields("label solution output category") // the answer only if nothing else could be
	// These beat "category", but no other name.
	benchmarkNames = strings.Fields(`answerkey answer_key correct_answer best_answer expected_answer answers
		golden_answers correct_option correct gold cop`)
	answerLike = regexp.MustCompile(`(?:answer(?:s|_?key)?|solution|correct|gold|truth|target|^label|response|reply|completion|output)$`)
	// A text in these may spell a JSON list of answers, as in verl's records and in a spreadsheet.
	listNames    = strings.Fields("reward_model.ground_truth ground_truth answers golden_answers")
	answerFields = strings.Fields("value aliases text target") // of an object that lists accepted answers

	// Options stand in a list, in a column each, or as wrong answers beside the right one.
	optionLists = strings.Fields("question.choices choices options endings answer_choices")
	optionName  = regexp.MustCompile(`^(?:(?:option_?|choice_?|answer_?|op)?[a-j]|(?:option_?|choice_?|ending|sol)\d)$`)
	wrongName   = regexp.MustCompile(`^(?:incorrect_answer|wrong_answer|distractor)_?\d$`)

	// Countdown's numbers and target stand together, in the answer's object or beside the prompt.
	puzzleAnswers = []string{"reward_model.ground_truth.", "ground_truth.", "answer."}
	puzzleBeside  = []string{"metadata.", ""}
)

// A selection says where a row's parts are.
type selection struct {
	prompt, answer *selector // a nil answer is the conversation's last message, if any
	context, input string    // columns to put before and after the prompt
	options        []string  // one column with a list, or a column for each
	puzzle         bool      // the rows are Countdown's, and need no prompt
	unshown        []string  // the columns of options that the answers name, where a reward command keeps them out
	isChat         bool      // the prompt is a conversation
	noted          []string  // columns that may belong in the prompt, and are left out
}

// A promptError is the fault of one row's prompt, and not of the choice of columns.
type promptError struct{ error }

// choose settles the columns, going by the first rows.
func (f *File) choose(o Options, head []map[string]any) (s *selection, err error) {
	first := head[0]
	s, names := &selection{}, present(promptNames, first)
	if o.Prompt == "" && slices.Index(names, "instruction") == 0 && slices.Index(names, "input") == 1 {
		s.input, names = "input", slices.Delete(names, 1, 2)
	}
	if s.prompt, err = f.selector("--prompt", o.Prompt, names, first); err != nil {
		return nil, err
	}
	var turns []Turn
	var reply string
	if s.prompt != nil {
		f.Prompt = s.prompt.name
		if turns, reply, err = s.prompt.conversation(first); err != nil {
			return nil, promptError{err}
		}
	}
	posed := o.Verifier != Command && posesPuzzle(first, turns)
	if s.puzzle = o.Verifier == Countdown || posed && o.Verifier == "" && o.Answer == ""; s.puzzle {
		f.Prompt, f.Answer = cmp.Or(f.Prompt, "made from the numbers"), "any expression of the numbers that makes the target"
		return s, nil
	} else if s.prompt == nil {
		return nil, f.noUsualColumn("prompt")
	} else if posed {
		f.notef("the rows look like Countdown's, whose target is no answer; give --verifier countdown")
	}
	names = present(slices.Concat(answerNames, doubtfulNames), first)
	if (names == nil || names[0] == "category") && reply == "" && o.Verifier != Command {
		names = append(present(benchmarkNames, first), names...)
	}
	switch s.answer, err = f.selector("--answer", o.Answer, names, first); {
	case err != nil:
		return nil, err
	case s.answer != nil:
		f.Answer = s.answer.name
	case reply != "":
		f.Answer = "the last assistant message"
	case o.Verifier != Command:
		return nil, f.noUsualColumn("answer")
	}
	if s.prompt.literals != nil {
		s.findOptionLists(head)
	}
	f.chooseAdditions(s, o, first)
	if s.answer == nil || o.Answer != "" || o.Verifier == Command {
		return s, nil
	}
	return s, f.checkGuess(first, reply != "")
}

// chooseAdditions finds what belongs in a prompt that is guessed. A reward command may want them kept from the model.
func (f *File) chooseAdditions(s *selection, o Options, first map[string]any) {
	lettered := o.allowsOptions()
	if o.Prompt != "" {
		if i := slices.IndexFunc(s.prompt.columns, isOptionList); i >= 0 && s.prompt.literals != nil && lettered {
			s.options = s.prompt.columns[i : i+1]
		}
		return
	}
	contexts, options := present(contextNames, first), optionColumns(f.Columns, first)
	_, s.isChat = structured(firstOf(first, s.prompt.name)).([]any)
	if _, err := scalarText(firstOf(first, contexts...)); contexts != nil && err == nil && !s.isChat && o.Verifier != Command {
		s.context, contexts = contexts[0], contexts[1:]
	}
	if lettered && !s.isChat {
		s.options, options = options, nil
	} else if o.Verifier == Command && !s.isChat && s.namesUnshownOption(options, first) {
		s.unshown = options
	}
	noted := slices.DeleteFunc(present(notedNames, first), func(name string) bool { return name == foldName(f.Answer) })
	s.noted = slices.Concat(contexts, options, noted)
}

// answersAnOption reports whether a row's answer names one of the options, in any way.
func (s *selection) answersAnOption(o *options, fields map[string]any) bool {
	if s.answer == nil || o == nil {
		return false
	}
	answer, _ := s.answer.value(fields)
	if item := firstItem(answer); item != nil {
		answer = item
	}
	row := Row{Turns: []Turn{{}}, options: o}
	return row.setAnswer(answer, "") == nil && row.optionTraits().fits != [ways]bool{}
}

func (s *selection) namesUnshownOption(columns []string, fields map[string]any) bool {
	o, _ := readOptions(columns, fields, "")
	turns, _, _ := s.prompt.conversation(fields) // choose has read it
	return s.answersAnOption(o, fields) && !(&Row{Turns: turns, options: o}).mentionsOptions()
}

var optionListName = regexp.MustCompile(`choice|option|candidate|ending|answers`)

// findOptionLists marks the lists in a template that are to be lettered: those that are named as options,
// and those of which most answers name an item.
func (s *selection) findOptionLists(head []map[string]any) {
	for _, column := range s.prompt.columns {
		naming := 0
		for _, fields := range head {
			list, _ := firstOf(fields, column).([]any)
			if texts, _ := textsOf(list); len(texts) > 0 && s.answersAnOption(&options{texts: texts}, fields) {
				naming++
			}
		}
		if optionListName.MatchString(foldName(column)) || 2*naming > len(head) {
			s.prompt.lettered = append(s.prompt.lettered, column)
		}
	}
}

// checkGuess refuses an answer column that may as well hold something else, if another looks like the answer too.
func (f *File) checkGuess(first map[string]any, hasReply bool) error {
	const prose = 200 // bytes
	value := firstOf(first, f.Answer)
	text, _ := value.(string)
	doubtful := slices.Contains(doubtfulNames, f.Answer) || f.Answer == "answers" // which may be the options
	if _, marked := verify.Marked(text); marked || value != nil && len(text) < prose && !doubtful {
		return nil
	}
	topic := f.Answer == "category" && slices.Contains([]string{"question", "problem", "instruction"}, f.Prompt)
	rivals := slices.DeleteFunc(slices.Clone(f.Columns), func(column string) bool {
		name := foldName(column)
		if name == f.Prompt {
			return !hasReply
		}
		likely := answerLike.MatchString(name) || topic && !strings.HasSuffix(name, "id")
		return !likely || name == f.Answer || first[column] == nil
	})
	if len(rivals) > 0 {
		return fmt.Errorf("the answer may be in %q or in %.40q; choose one with --answer", f.Answer, rivals)
	}
	return nil
}

func (f *File) noUsualColumn(what string) error {
	return fmt.Errorf("no column has a usual name for the %s among %s; choose one with --%[1]s, by name or by number", what, f.columnList())
}
