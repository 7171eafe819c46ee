package testnet

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"starling/node/internal/report"
	"starling/node/internal/settings"
)

func TestMain(m *testing.M) {
	// The starter is warmed up afresh, and the user's cache is left alone.
	user, err := os.MkdirTemp("", "starling")
	if err = errors.Join(err, os.Setenv("HOME", user), os.Setenv("XDG_CACHE_HOME", user)); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(user) }()
	m.Run()
}

func open(t *testing.T, c Config) *Testnet {
	t.Helper()
	c.Node.Model.Device = "cpu"
	net, err := Open(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return net
}

// run trains a testnet, and closes it.
func run(t *testing.T, net *Testnet) []report.Summary {
	t.Helper()
	if err := errors.Join(net.Train(t.Context()), net.Close()); err != nil {
		t.Fatal(err)
	}
	return net.Summaries()
}

func TestEveryNodeLearnsFromItsPeers(t *testing.T) {
	// The makers go on until the listener is done, however slowly it hears them.
	const rounds = 300
	net := open(t, Config{Nodes: 3, Listeners: 1, Duration: 5 * time.Minute, Node: settings.Config{EvalEvery: 1000, Questions: settings.Questions{Tasks: []string{"reverse"}}}})
	go func() {
		for _, n := range net.Nodes {
			await(t.Context(), func() bool { return n.Status().Round >= rounds })
		}
		net.finish()
	}()
	for i, n := range run(t, net) {
		t.Logf("node %d: %.3f to %.3f in %d rounds, with %d foreign groups", i+1, *n.HeldOutBefore, *n.HeldOutAfter, n.Rounds, n.GroupsTrainedForeign)
		if *n.HeldOutAfter < *n.HeldOutBefore+0.1 || n.GroupsTrainedForeign == 0 {
			t.Errorf("node %d should gain 10 points, and train on foreign groups", i+1)
		}
	}
}

func TestNothingIsGainedAtRateZero(t *testing.T) {
	c := Config{Nodes: 2, Node: settings.Config{Rounds: 30, Training: settings.Training{Rate: new(0.0)}}}
	for _, n := range run(t, open(t, c)) {
		if *n.HeldOutAfter != *n.HeldOutBefore || n.Rounds != 30 {
			t.Errorf("%v became %v in %d rounds", *n.HeldOutBefore, *n.HeldOutAfter, n.Rounds)
		}
	}
}

func TestATestnetEndsByItself(t *testing.T) {
	quick := settings.Config{EvalQuestions: 6}
	run(t, open(t, Config{Nodes: 2, Duration: 100 * time.Millisecond, Node: quick}))
	// Under this rule lone completions teach nothing, so this listener would wait for ever.
	quick.Rounds, quick.Training.Completions, quick.Training.Rule = 1, 1, "sapo"
	if nodes := run(t, open(t, Config{Nodes: 2, Listeners: 1, Node: quick})); nodes[0].Rounds != 1 || nodes[1].Rounds != 0 {
		t.Errorf("%+v", nodes)
	}
}

func TestModelsAreDealtInTurn(t *testing.T) {
	c := Config{Nodes: 3, Models: []string{"starter", "large"}}
	var models []string
	for i := range c.Nodes {
		models = append(models, c.node(i).Model.Name)
	}
	if !slices.Equal(models, []string{"starter", "large", "starter"}) || c.limit() != realLimit {
		t.Errorf("%v, until %+v", models, c.limit())
	}
}

func TestSomeNodeMustMakeGroups(t *testing.T) {
	for _, c := range []Config{{Nodes: 2, Listeners: 2}, {Nodes: 2, Node: settings.Config{Training: settings.Training{Local: new(0)}}}} {
		if _, err := Open(t.Context(), c); !errors.Is(err, settings.ErrInvalid) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
