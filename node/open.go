package node

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/rule"
	"starling/node/internal/train"
	"starling/rollouts/tasks"
)

// openTrainer readies the node for its next round. Nothing in the home is
// changed until the model and the checkpoint have proved to belong together.
func (n *Node) openTrainer(ctx context.Context) (err error) {
	c := &n.config
	var past record
	if n.home != "" {
		if _, err := n.home.ReadRecord(&past); err != nil {
			return err
		}
	}
	if c.Model.Name, err = past.resolve(c.Model, n.home); err != nil {
		return err
	}
	past.inherit(c)
	defaults := past.profile(c.Model)
	c.CheckpointEvery = cmp.Or(c.CheckpointEvery, defaults.checkpointEvery)
	if err := n.openQuestions(ctx, defaults); err != nil {
		return err
	}
	settings := defaults.settings(c.Training, n.set)
	n.planExam(defaults, settings)

	checkpoint, err := n.newestCheckpoint()
	if err != nil {
		return err
	}
	if checkpoint != nil {
		defer checkpoint.Close()
	}
	if err := n.openPolicy(ctx, past, checkpoint != nil, defaults, settings); err != nil {
		return err
	}
	seed := valueOr(c.Seed, past.Seed)
	if c.Seed == nil && past.Model == "" {
		seed = rand.Uint64()
	}
	if err := n.buildTrainer(defaults, settings, seed); err != nil {
		return err
	}
	if checkpoint != nil {
		if err := n.resume(ctx, checkpoint); err != nil {
			return err
		}
	}
	return n.settle(ctx, defaults, seed)
}

func (n *Node) openQuestions(ctx context.Context, defaults profile) (err error) {
	c := &n.config
	c.Questions = defaults.questions(c.Questions)
	c.Questions.Log = cmp.Or(c.Questions.Log, n.log)
	if n.set, err = tasks.Open(ctx, c.Questions); err != nil {
		return err
	}
	n.closers = append(n.closers, n.set.Close)
	return nil
}

// openPolicy loads the starting model. One that is to resume must be trained the
// same way as before: in full, or through adapters of the same rank.
func (n *Node) openPolicy(ctx context.Context, past record, resumes bool, defaults profile, s train.Settings) (err error) {
	options := n.config.Model.options(n.log)
	if options.Workload, err = defaults.workload(s, n.set); err != nil {
		return err
	}
	if resumes = resumes && past.Model != ""; resumes {
		if options.LoRARank != 0 && options.LoRARank != past.LoRARank {
			return fmt.Errorf("%s was trained %s: leave out --lora-rank, or use another --home", n.home, manner(past.LoRARank))
		}
		options.LoRARank = past.LoRARank
	}
	if n.policy, err = past.load(ctx, options, n.home); err != nil {
		return err
	}
	n.closers = append(n.closers, n.policy.Close)
	n.info = n.policy.Info()
	if resumes && n.info.Plan.LoRARank != past.LoRARank {
		return fmt.Errorf("%s was trained %s, which no longer fits in memory: raise --max-memory, lower --max-tokens, or use another --home", n.home, manner(past.LoRARank))
	}
	if now := arithmetic(n.info); resumes && now != past.Arithmetic {
		n.log.Warn("the device or memory plan has changed, so training will differ slightly from an uninterrupted run", "was", past.Arithmetic, "now", now)
	}
	n.log.Info("model loaded", "model", options.Model, "device", n.info.Device, "precision", n.info.Precision, "plan", n.info.Plan.String())
	return nil
}

func manner(loraRank int) string {
	if loraRank == 0 {
		return "in full"
	}
	return fmt.Sprintf("with LoRA of rank %d", loraRank)
}

func (n *Node) buildTrainer(defaults profile, s train.Settings, seed uint64) error {
	c := n.config
	s.Seed = seed
	if c.Swarm != nil {
		s.Seed = train.Stream(seed, n.key.ID().String(), 0).Uint64()
		s.Unfiltered = c.Swarm.NoFilter
	}
	s.Rate = valueOr(c.Training.Rate, defaults.rateFor(n.info.Plan))
	d := defaults.dialect(n.policy)
	r, _ := rule.Named(c.Training.Rule)
	course := train.Uniform{Set: n.set, Sources: n.set.Sources(), Dialect: d}
	n.trainer = &train.Trainer{Policy: n.policy, Dialect: d, Course: course, Rule: r, OnPhase: n.enter, Settings: s}
	if !c.Training.NoCurriculum {
		n.trainer.Course = n.trainer.Guided(course)
	}
	return n.trainer.Check()
}

// settle makes the home this model's, and opens its metrics.
func (n *Node) settle(ctx context.Context, defaults profile, seed uint64) (err error) {
	if n.home == "" {
		return nil
	}
	c := n.config
	if _, missing := os.Stat(n.home.Base()); missing != nil && c.Model.Name == engine.Starter && n.info.Plan.LoRARank > 0 {
		weights, err := baseWeights(ctx, c.Model.options(n.log), n.home)
		if err == nil {
			err = writeTensors(n.home.Base(), weights)
		}
		if err != nil {
			return err
		}
	}
	err = n.home.WriteRecord(record{
		Model: c.Model.Name, Fingerprint: n.info.Fingerprint, LoRARank: n.info.Plan.LoRARank, Seed: seed,
		Profile: defaults.name, Arithmetic: arithmetic(n.info),
		Questions: recordQuestions(c.Questions), MaxTokens: c.Training.MaxTokens, Temperature: n.trainer.Temperature,
	})
	if err != nil {
		return err
	}
	if err := n.home.SetAside(n.state.Round); err != nil {
		return err
	}
	if err := n.recallBest(); err != nil {
		return err
	}
	if n.metrics, err = n.home.OpenMetrics(n.state.Round, home.MetricsLimit(n.info.Parameters)); err != nil {
		return err
	}
	n.closers = append(n.closers, n.metrics.Close)
	return nil
}
