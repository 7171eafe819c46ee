package tasks_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"strconv"
	"strings"

	"starling/rollouts/tasks"
)

// factors asks for any proper factor of a number: hard to find, and easy to check.
type factors struct{}

func (factors) Info() tasks.GeneratorInfo {
	return tasks.GeneratorInfo{Name: "factors", Levels: 3, Instruction: "Reply with a number alone.", MaxTokens: 8}
}

func (factors) Generate(level int, seed uint64) tasks.Problem {
	random := rand.New(rand.NewPCG(seed, 0))
	n := (2 + random.IntN(30*level)) * (2 + random.IntN(30*level))
	return tasks.Problem{
		Text: fmt.Sprintf("Name a factor of %d, other than 1 and itself.", n),
		Check: func(answer string) bool {
			factor, err := strconv.Atoi(answer)
			return err == nil && 1 < factor && factor < n && n%factor == 0
		},
	}
}

// To train on the task, give the same Config to a node as its Questions.
func ExampleGenerator() {
	ctx := context.Background()
	set, err := tasks.Open(ctx, tasks.Config{Generators: []tasks.Generator{factors{}}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = set.Close() }()

	q, _ := set.Draw(set.Sources()[0], 1)
	fmt.Println(q.Source, q.Text())
	for _, completion := range []string{"<answer>27</answer>", "1"} {
		reward, _ := q.Score(ctx, completion, true)
		fmt.Println(completion, "earns", reward)
	}
	// Output:
	// go_factors:1 Name a factor of 837, other than 1 and itself.
	// <answer>27</answer> earns 1
	// 1 earns 0
}

// terse pays 1 for the right answer and -1 for a wrong one, less a little for each word.
type terse struct{}

func (terse) Reward(_ context.Context, attempt tasks.Attempt) (tasks.Grade, error) {
	right, length := -1.0, -float64(len(strings.Fields(attempt.Completion)))/100
	if strings.EqualFold(attempt.Extracted, attempt.Answer) {
		right = 1
	}
	return tasks.Grade{Reward: right + length, Parts: map[string]float64{"right": right, "length": length}}, nil
}

func ExampleRewarder() {
	ctx := context.Background()
	set, err := tasks.Open(ctx, tasks.Config{Data: []string{"testdata/capitals.csv"}, Rewarder: terse{}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = set.Close() }()

	file := set.Files()[0]
	for row := range file.Rows {
		q, _ := file.Question(row)
		grade, _ := q.Grade(ctx, "I would say <answer>Lima</answer>", true)
		fmt.Println(q.Text(), grade.Reward, grade.Parts)
	}
	// Output:
	// What is the capital of Peru? 0.96 map[length:-0.04 right:1]
	// What is the capital of Ghana? -1.04 map[length:-0.04 right:-1]
}

// doors hides a prize behind one of three doors, which the policy opens with a tool.
type doors struct{ prize int }

func (doors) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "doors"} }

func (doors) Generate(_ int, seed uint64) tasks.Problem {
	return tasks.Problem{
		Text: "Find the prize behind door 1, 2 or 3.", Key: fmt.Sprint(seed),
		Tools: []tasks.Tool{{
			Name: "open", Description: "Opens a door.",
			Parameters: []byte(`{"type": "object", "properties": {"door": {"type": "integer"}}}`),
		}},
		Environment: func() tasks.Environment { return doors{prize: 1 + int(seed%3)} },
	}
}

func (doors) Reset(context.Context) (string, error) { return "", nil }
func (doors) Close()                                {}

func (d doors) Step(_ context.Context, action tasks.Action) (tasks.Observation, error) {
	var call struct{ Door int }
	switch {
	case json.Unmarshal(action.Arguments, &call) != nil:
		return tasks.Observation{Text: "Open a door, by its number."}, nil
	case call.Door == d.prize:
		return tasks.Observation{Text: "The prize!", Reward: 1, Done: true}, nil
	}
	return tasks.Observation{Text: "Nothing.", Reward: -0.25}, nil
}

// A node plays such episodes by itself, given the same Config as its Questions.
func ExampleEnvironment() {
	ctx := context.Background()
	set, err := tasks.Open(ctx, tasks.Config{Generators: []tasks.Generator{doors{}}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = set.Close() }()

	q, _ := set.Draw(set.Sources()[0], 1)
	episode, _ := q.Begin(ctx, true)
	defer episode.Close()
	for door := 1; !episode.Over; door++ {
		turn, _ := episode.Act(ctx, "", []string{fmt.Sprintf(`{"name": "open", "arguments": {"door": %d}}`, door)})
		fmt.Println(turn.Replies[0], episode.Reward)
	}
	// Output:
	// Nothing. -0.25
	// The prize! 0.75
}
