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
}

// A promptError is the fault of one row's prompt, and not of the choice of columns.
type promptError struct{ error }

// choose settles the columns, going by the first rows. Unless the user has chosen the prompt, it is the first of prompts that they have.
func (f *File) choose(prompts []string, head []map[string]any) (s *selection, err error) {
	o, first := f.options, head[0]
	s, names := &selection{}, present(prompts, first)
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
		if _, areLines := firstItem(firstOf(first, f.Prompt)).(string); areLines && o.Prompt != "" {
			s.prompt.literals = []string{"", ""} // as in a template, one item a line
		}
		if turns, reply, err = s.prompt.conversation(first); err != nil {
			return nil, promptError{err}
		}
	}
	posed := o.Verifier != Command && posesPuzzle(first, turns)
	if s.puzzle = o.Verifier == Countdown || posed && o.Verifier == "" && o.Answer == ""; s.puzzle {
		f.Prompt, f.Answer = cmp.Or(f.Prompt, "made from the numbers"), "any expression of the numbers that makes the target"
		return s, nil
	} else if s.prompt == nil {
		return f.chooseUnnamedPrompt(s, head)
	} else if posed {
		f.Notef("the rows look like Countdown's, whose target is no answer; give --verifier countdown")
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
		return nil, f.noAnswerColumn(s, head)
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
		if s.prompt.name != s.prompt.columns[0] { // else it is a lone column of lines
			s.findOptionsInTemplate(head, o.allowsOptions())
		}
		return
	}
	_, s.isChat = chatOf(firstOf(first, s.prompt.name))
	contexts, options := present(contextNames, first), optionColumns(f.Columns, first)
	if o.Prompt == "" && !s.isChat {
		if _, err := scalarText(firstOf(first, contexts...)); contexts != nil && err == nil && o.Verifier != Command {
			s.context = contexts[0]
		}
		if o.allowsOptions() && !isUnknownForm(options, head) {
			s.options = options
		}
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

// chooseUnnamedPrompt takes the only column of text, if no column has a usual name for the prompt but one has for the answer.
// Otherwise it asks for all that is missing at once.
func (f *File) chooseUnnamedPrompt(s *selection, head []map[string]any) (*selection, error) {
	first, options := head[0], optionColumns(f.Columns, head[0])
	holdsQuestion := func(value any) bool { return present(promptNames[:4], membersOf(value)) != nil }
	for _, column := range f.Columns {
		if holdsQuestion(firstItem(first[column])) {
			return nil, fmt.Errorf("the column %.40q holds a list of questions, and each needs a row of its own; "+
				"flatten the file, as pandas' DataFrame.explode does", column)
		} else if holdsQuestion(first[column]) {
			return nil, fmt.Errorf("the question is inside the column %.40q; name its fields with --prompt and --answer, as column.field, "+
				"or, if each row has a key of its own, take the rows out, as `jq -c '.[]' FILE` does", column)
		}
	}
	notes := f.Notes
	s.answer, _ = f.selector("--answer", f.options.Answer, present(slices.Concat(answerNames, doubtfulNames, benchmarkNames), first), first)
	f.Notes = notes // choose settles the answer, and notes it
	texts := slices.DeleteFunc(f.textColumns(head[:1]), func(column string) bool { return s.isAnswer(column) || slices.Contains(options, column) })
	if len(texts) == 1 && s.answer != nil && f.options.Answer == "" {
		f.Notef("--prompt is taken to be %.40q, the only column of text", texts[0])
		return f.choose(texts, head)
	}
	what := "prompt"
	if s.answer == nil && f.options.Verifier != Command {
		what = "prompt or the answer"
	}
	return nil, fmt.Errorf("no column has a usual name for the %s among %s; choose by name or by number, as in %s", what, f.columnList(), f.propose(s, head))
}

// textColumns lists the columns that hold words in most rows, and whose names do not say that they give its answer or its origin.
func (f *File) textColumns(rows []map[string]any) []string {
	return slices.DeleteFunc(f.wordedColumns(rows), func(column string) bool { return aboutRow.MatchString(foldName(column)) })
}

// wordedColumns also has those such as "source", which is the text to translate if there is no other.
func (f *File) wordedColumns(rows []map[string]any) []string {
	return slices.DeleteFunc(slices.Clone(f.Columns), func(column string) bool {
		worded := 0
		for _, row := range rows {
			text, _ := row[column].(string)
			worded += int(bit(hasWords(strings.TrimSpace(text))))
		}
		return 2*worded <= len(rows) || tellsAnswer(foldName(column))
	})
}

func (s *selection) isAnswer(column string) bool {
	return s.answer != nil && slices.ContainsFunc(s.answer.columns, func(name string) bool { return foldName(name) == foldName(column) })
}
