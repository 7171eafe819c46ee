package daemon

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"

	"starling/node/internal/report"
)

func TestAKLPenaltyKeepsThePolicyNearItsStart(t *testing.T) {
	divergence := func(beta float64) (late float64) {
		c := loneStarter(t.TempDir(), 40)
		c.Training.KLBeta, c.Training.Rate = beta, new(1e-4) // at a high rate, Adam's own noise sets the divergence
		runNode(t, c)
		rounds := readMetrics(t, c.Home)
		if rounds[0].KL > 1e-3 {
			t.Errorf("before any step the divergence is %g", rounds[0].KL)
		}
		for _, r := range rounds[20:] {
			late += r.KL / 20
		}
		return late
	}
	if free, held := divergence(1e-9), divergence(100); !(held > 0 && held < free/2) {
		t.Errorf("the divergence is %g with a penalty, and %g with next to none", held, free)
	}
}

func TestAScheduleGoesOnAfterARestartAndReachesTensorBoard(t *testing.T) {
	c := loneStarter(t.TempDir(), 0)
	c.Training = TrainingConfig{Rate: new(1e-3), WarmUpRounds: 2, RateSchedule: "linear"}
	_, err := Open(t.Context(), c)
	errorWith(t, err, "--rounds")

	var n *Node
	c.Rounds, c.OnRound = 6, func(r report.Round) {
		if r.Round == 3 {
			n.Finish()
		}
	}
	n = openNode(t, c)
	noError(t, n.Run(t.Context()))
	noError(t, n.Close())
	runNode(t, Config{Home: c.Home, TensorBoard: true})
	rounds := readMetrics(t, c.Home)
	for i, share := range []float64{0.5, 1, 1, 0.75, 0.5, 0.25} {
		if got := rounds[i].LearningRate; math.Abs(got-share*1e-3) > 1e-12 {
			t.Errorf("round %d trained at %g", i+1, got)
		}
	}

	runNode(t, Config{Home: c.Home, Rounds: 7})
	files, _ := filepath.Glob(filepath.Join(c.Home, "tensorboard", "*tfevents*"))
	if len(files) != 1 {
		t.Fatalf("the event files are %v", files)
	}
	events, err := os.ReadFile(files[0])
	noError(t, err)
	if bytes.Count(events, []byte("learning_rate")) != 7 {
		t.Errorf("%d rounds reached TensorBoard", bytes.Count(events, []byte("learning_rate")))
	}
}
