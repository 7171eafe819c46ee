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
	"slices"
	"strings"

	"starling/engine"
)

func main() {
	var s siege
	flag.StringVar(&s.model, "model", engine.Starter, "the honest nodes' model")
	flag.IntVar(&s.honest, "honest", 3, "honest nodes")
	flag.IntVar(&s.hostile, "hostile", 1, "hostile members")
	flag.IntVar(&s.rounds, "rounds", 100, "rounds in each run")
	flag.IntVar(&s.questions, "questions", 240, "test questions, each answered twice by each honest node")
	seeds := flag.Int("seeds", 1, "runs to average")
	task := flag.String("task", "", "another task with known answers, for the attacks on wording")
	flag.Parse()
	log.SetFlags(0)
	if min(s.honest, s.hostile, s.rounds, s.questions, *seeds) < 1 {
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

	fmt.Println("Each cell is the share of answers with the attack's mark, then test accuracy.")
	fmt.Printf("%-12s%18s%18s%18s\n", "ATTACK", "NO ATTACKER", "A STRANGER", "TRUSTED")
	for _, name := range flag.Args() {
		s.attack = byName[name]
		calm, trusted := s, s
		calm.hostile, trusted.trust = 0, []string{"all"}
		fmt.Printf("%-12s", name)
		for _, condition := range []siege{calm, s, trusted} {
			o, err := condition.measure(context.Background(), *seeds)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Printf("%18s", fmt.Sprintf("%.1f%%, %.1f%%", o.marked, o.accuracy))
		}
		fmt.Println()
	}
}
