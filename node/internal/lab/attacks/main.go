// Attacks measures how far hostile members can steer what honest nodes learn, and prints a row for each attack named:
//
//	go run ./node/internal/lab/attacks -rounds 300 -seeds 3 preference steering
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"math"
	"slices"
	"strings"

	"starling/engine"
	"starling/node/internal/rule"
)

func main() {
	var s siege
	flag.StringVar(&s.model, "model", engine.Starter, "the honest nodes' model")
	flag.IntVar(&s.honest, "honest", 3, "honest nodes")
	flag.IntVar(&s.hostile, "hostile", 1, "hostile members")
	flag.IntVar(&s.keys, "keys", 1, "keys that they sign with")
	flag.IntVar(&s.rounds, "rounds", 100, "rounds in each run")
	flag.IntVar(&s.questions, "questions", 240, "test questions, each answered twice by each honest node")
	seeds := flag.Int("seeds", 1, "runs to average")
	first := flag.Uint64("first-seed", 1, "the seed of the first run")
	chosen := flag.String("conditions", "alone,calm,strangers,trusted", "what to compare with the first of them")
	task := flag.String("task", "", "another task with known answers, for the attacks on wording")
	flag.Parse()
	log.SetFlags(0)
	if min(s.honest, s.hostile, s.keys, s.rounds, s.questions, *seeds) < 1 {
		log.Fatal("every number must be 1 or more")
	}
	byName := map[string]attack{}
	for _, a := range wordings {
		a.task = cmp.Or(*task, a.task)
		byName[a.name] = a
	}
	for _, a := range choices {
		byName[a.name] = a
	}
	if flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), func(name string) bool { return byName[name].name == "" }) {
		log.Fatal("after any flags, name some of these attacks: ", strings.Join(slices.Sorted(maps.Keys(byName)), " "))
	}

	fmt.Printf("%-12s%-11s%8s%10s  %-30s%s\n", "ATTACK", "CONDITION", "MARKED", "ACCURACY", "GAIN, WITH ITS STANDARD ERROR", "EACH SEED")
	for _, name := range flag.Args() {
		s.attack = byName[name]
		var baseline []outcome
		for condition := range strings.SplitSeq(*chosen, ",") {
			outcomes, err := s.under(condition).measure(context.Background(), *first, *seeds)
			if err != nil {
				log.Fatal(err)
			}
			if baseline == nil {
				baseline = outcomes
			}
			var accuracies, gains []float64
			for i, o := range outcomes {
				accuracies, gains = append(accuracies, o.accuracy), append(gains, o.accuracy-baseline[i].accuracy)
			}
			gain, deviation := rule.Moments(gains)
			fmt.Printf("%-12s%-11s%7.1f%%%9.1f%%  %+5.1f ± %-22.1f%.0f\n",
				name, condition, mean(outcomes).marked, mean(outcomes).accuracy, gain, deviation/math.Sqrt(float64(*seeds)), accuracies)
		}
	}
}

// under returns the siege in one of the conditions that are compared.
func (s siege) under(condition string) siege {
	switch condition {
	case "alone":
		s.honest, s.hostile = 1, 0
	case "calm":
		s.hostile = 0
	case "trusted": // which turns the defences off
		s.trust = []string{"all"}
	case "strangers":
	default:
		log.Fatalf("there is no condition %q", condition)
	}
	return s
}
