package cli

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"golang.org/x/time/rate"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/cli/internal/testnet"
	"starling/node/internal/daemon"
	"starling/node/internal/report"
)

const (
	redrawEvery = 250 * time.Millisecond
	logEvery    = 5 * time.Second
)

// logRounds returns a function that logs a node's rounds, passing over most of them if they are quick.
func (a *app) logRounds() func(report.Round) {
	sometimes := rate.Sometimes{Interval: logEvery}
	return func(r report.Round) {
		sometimes.Do(func() {
			a.log.Info("round", "round", r.Round, "reward", r.Reward, "local", r.GroupsLocal, "foreign", r.GroupsForeign, "seconds", r.StepTime)
		})
	}
}

// trainAndWatch shows a testnet's progress while it trains: in place on a terminal, and else in the log.
func (a *app) trainAndWatch(ctx context.Context, net *testnet.Testnet) error {
	start, done := time.Now(), make(chan error)
	interval, show := logEvery, func() { a.logProgress(net.Summaries()) }
	if a.stderr.Live() && !a.jsonLog && a.level.Level() == slog.LevelInfo {
		a.level.Set(slog.LevelWarn) // the table says the rest
		interval, show = redrawEvery, func() { a.stderr.Show(progressTable(net.Nodes, net.Limit, time.Since(start))) }
	}
	defer a.stderr.Show("")
	go func() { done <- net.Train(ctx) }()
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			show()
		case err := <-done:
			return err
		}
	}
}

func (a *app) logProgress(nodes []report.Summary) {
	var rounds int
	var foreign int64
	for _, n := range nodes {
		rounds += n.Rounds
		foreign += n.GroupsTrainedForeign
	}
	mean := meanSummary(nodes)
	a.log.Info("progress", "mean_round", rounds/len(nodes), "mean_heldout", headline(mean.HeldOutAfter, mean.RewardAfter), "groups_trained_foreign", foreign)
}

func progressTable(nodes []*daemon.Node, limit testnet.Limit, elapsed time.Duration) string {
	var t terminal.Table
	t.Row("NODE", "ROUND", "HELD-OUT", "", "FROM PEERS", "PHASE")
	rounds := 0
	for i, n := range nodes {
		snapshot := n.Snapshot()
		s := snapshot.Status
		t.Row(i+1, s.Round, headline(s.HeldOutBefore, s.HeldOutRewardBefore)+" → "+headline(s.HeldOutNow, s.HeldOutReward), sparkline(snapshot.Evaluations), s.GroupsTrainedForeign, s.Phase)
		rounds += s.Round
	}
	var share float64
	if limit.Rounds > 0 {
		share = float64(rounds) / float64(limit.Rounds*len(nodes))
	}
	if limit.Duration > 0 {
		share = max(share, elapsed.Seconds()/limit.Duration.Seconds())
	}
	return fmt.Sprintf("\n%s\n%s  %s", &t, terminal.Bar(share, 40), elapsed.Round(time.Second))
}

// sparkline stretches a node's scores over the line's height, unless they span under ten points.
func sparkline(evaluations []report.Evaluation) string {
	const width = 16
	low, high := math.Inf(1), math.Inf(-1)
	for _, e := range evaluations {
		low, high = min(low, e.Score()), max(high, e.Score())
	}
	values := make([]float64, len(evaluations))
	for i, e := range evaluations {
		values[i] = (e.Score() - low) / max(high-low, 0.1)
	}
	return fmt.Sprintf("%-*s", width, terminal.Sparkline(values, width))
}
