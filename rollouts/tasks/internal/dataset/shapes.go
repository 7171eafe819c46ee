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
	partNames    = strings.Fields("premise hypothesis")                           // belong in it, but nothing says where
	// A question is about what these hold, unless they are there for the user's own reward.
	subjectNames = strings.Fields("table tables text sentence document dialogue dialog scenario facts")

	answerNames   = strings.Fields("reward_model.ground_truth answer final_answer ground_truth target")
	doubtfulNames = strings.Fields("label solution output category") // the answer only if nothing else could be
	// These beat "category", but no other name.
	benchmarkNames = strings.Fields(`answerkey answer_key correct_answer best_answer expected_answer answers
		golden_answers correct_option correct gold cop target_scores`)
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
	solution       string    // a column of worked solutions, beside the answer's
	options        []string  // one column with a list, or a column for each
	puzzle         bool      // the rows are Countdown's, and need no prompt
	unshown        []string  // columns that hold options which the answers name, and that the prompt leaves out
	isChat         bool      // the prompt is a conversation
	restated       string    // a column that holds the answer in another form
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
		return nil, f.noPromptColumn(s, head)
	} else if posed {
		f.notef("the rows look like Countdown's, whose target is no answer; give --verifier countdown")
	}
	names = present(slices.Concat(answerNames, doubtfulNames), first)
	if (names == nil || names[0] == "category") && reply == "" && o.Verifier != Command {
		names = append(present(benchmarkNames, first), names...)
	}
	if names == nil && reply == "" && o.Verifier != Command {
		names = present([]string{"completion"}, first)
	}
	switch s.answer, err = f.selector("--answer", o.Answer, names, first); {
	case err != nil:
		return nil, err
	case s.answer != nil:
		f.Answer = s.answer.name
	case reply != "", o.Verifier != Command && callsTool(firstOf(first, s.prompt.name)):
		f.Answer = "the last assistant message"
	case o.Verifier != Command:
		return nil, f.noAnswerColumn(first)
	}
	f.chooseAdditions(s, o, head)
	f.chooseSolution(s, first)
	if s.answer == nil || o.Answer != "" || o.Verifier == Command {
		return s, nil
	}
	return s, f.checkGuess(s, first, reply != "")
}

// chooseAdditions finds what belongs in a prompt that is guessed. A reward command may want them kept from the model.
func (f *File) chooseAdditions(s *selection, o Options, head []map[string]any) {
	first := head[0]
	if s.prompt.literals != nil {
		s.findOptionsInTemplate(head, o.allowsOptions())
		return
	}
	_, s.isChat = structured(firstOf(first, s.prompt.name)).([]any)
	contexts, options := present(contextNames, first), optionColumns(f.Columns, first)
	if o.Prompt == "" {
		if _, err := scalarText(firstOf(first, contexts...)); contexts != nil && err == nil && !s.isChat && o.Verifier != Command {
			s.context, contexts = contexts[0], contexts[1:]
		}
		if o.allowsOptions() && !s.isChat {
			s.options, options = options, nil
		}
		s.noted = slices.Concat(contexts, options)
	}
	if s.options == nil && !s.isChat && (o.allowsOptions() || o.Verifier == Command) {
		s.unshown = s.findUnshownOptions(f.Columns, options, head)
	}
}

// checkGuess refuses an answer column that may as well hold something else, if another looks like the answer too.
func (f *File) checkGuess(s *selection, first map[string]any, hasReply bool) error {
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
		return !likely || name == f.Answer || first[column] == nil || slices.Contains(slices.Concat(s.prompt.columns, s.unshown), column)
	})
	if len(rivals) > 0 {
		return fmt.Errorf("the answer may be in %q or in %.40q; choose one with --answer", f.Answer, rivals)
	}
	return nil
}

// noPromptColumn asks for all that is missing at once. If the answer is known, it proposes a whole prompt:
// the columns of text, and any options that the answers name.
func (f *File) noPromptColumn(s *selection, head []map[string]any) error {
	first := head[0]
	for _, column := range f.Columns {
		if inner, _ := firstItem(first[column]).(map[string]any); present(promptNames[:4], inner) != nil {
			return fmt.Errorf("the column %.40q holds a list of questions, and each needs a row of its own; "+
				"flatten the file, as pandas' DataFrame.explode does", column)
		}
	}
	s.answer, _ = f.selector("--answer", f.options.Answer, present(slices.Concat(answerNames, doubtfulNames, benchmarkNames), first), first)
	what, flags, example := "prompt", "one with --prompt", `{1}\n{2}`
	if texts := f.textColumns(first); s.answer == nil && f.options.Verifier != Command {
		what, flags = "prompt or the answer", "them with --prompt and --answer"
	} else if texts = slices.DeleteFunc(texts, s.isAnswer); len(texts) > 0 {
		s.prompt = &selector{name: texts[0], columns: texts[:1]}
		options := s.findUnshownOptions(f.Columns, optionColumns(f.Columns, first), head)
		s.prompt.columns = slices.DeleteFunc(texts, func(column string) bool { return slices.Contains(options, column) })
		example = f.template(s, nil, options)
	}
	return fmt.Errorf(`no column has a usual name for the %s among %s; choose %s, by name or by number, `+
		`or join several, as in --prompt '%s'`, what, f.columnList(), flags, example)
}

// textColumns lists the columns that hold words in a row, and whose names do not say that they give its answer away.
func (f *File) textColumns(row map[string]any) []string {
	return slices.DeleteFunc(slices.Clone(f.Columns), func(column string) bool {
		text, _ := row[column].(string)
		return !hasWords(text) || tellsAnswer(foldName(column))
	})
}

func (s *selection) isAnswer(column string) bool {
	return s.answer != nil && slices.ContainsFunc(s.answer.columns, func(name string) bool { return foldName(name) == foldName(column) })
}

func (f *File) noAnswerColumn(first map[string]any) error {
	size := func(column string) int { return len(linesOf(firstOf(first, column))) }
	more := ""
	if longest := slices.MaxFunc(append(f.textColumns(first), f.Prompt), func(a, b string) int { return size(a) - size(b) }); f.options.Prompt == "" && size(longest) > size(f.Prompt) {
		more = fmt.Sprintf(`, and if the questions need %.40q too, give --prompt '%s\n%s'`, longest, f.placeholder(longest), f.placeholder(f.Prompt))
	}
	return fmt.Errorf("no column has a usual name for the answer among %s; choose one with --answer, by name or by number%s", f.columnList(), more)
}
