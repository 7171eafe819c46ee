//go:build browser

package serve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"starling/node/internal/api"
	"starling/node/internal/library"
	"starling/node/internal/report"
	"starling/swarm"
)

// TestDashboard shows the page nodes whose every figure is known.
func TestDashboard(t *testing.T) {
	browser := startBrowser(t)
	for _, c := range []struct {
		name  string
		nodes []*fakeNode
		check func(page, []*fakeNode)
	}{
		{"testnet", fakeNodes(4, 4), pickingANode},
		{"mixed states", fakeNodes(4, 4), mixedStates},
		{"large testnet", fakeNodes(12, 13), largeTestnet},
		{"measurements", fakeNodes(1, 2), measurements},
		{"peers", fakeNodes(1, 8), peers},
		{"gains and gifts", fakeNodes(1, 3), gainsAndGifts},
		{"few questions", fakeNodes(1, 2), fewQuestions},
		{"another group", fakeNodes(1, 8), anotherGroup},
		{"reading", fakeNodes(1, 8), reading},
		{"partial credit", fakeNodes(1, 2), partialCredit},
		{"new node", []*fakeNode{{snapshot: report.Snapshot{Status: report.Status{ID: fakeID(0), Model: "starter", Role: report.Trains, Phase: report.Starting}}}}, newNode},
		{"seed", []*fakeNode{{snapshot: report.Snapshot{Status: report.Status{
			Swarm: "lab", Role: report.Seeds, Phase: report.Seeding, Members: []report.Peer{{Link: "direct"}},
		}}}}, seed},
		{"teacher", fakeNodes(1, 3), teacher},
		{"hostile text", []*fakeNode{newHostileNode()}, hostileText},
	} {
		t.Run(c.name, func(t *testing.T) {
			var nodes []Node
			for _, n := range c.nodes {
				nodes = append(nodes, n)
			}
			url := serve(t, api.Guard{Token: "secret"}, nodes...)
			c.check(openPage(t, browser, strings.Replace(url, "://", "://me:secret@", 1)), c.nodes)
		})
	}
}

// TestDashboardAsk makes the starting model fail in each way that it can, while the trained one answers.
func TestDashboardAsk(t *testing.T) {
	const piece, ending = `data: {"choices": [{"delta": {"content": "Half"}}]}` + "\n\n", `data: {"choices": [{"delta": {}, "finish_reason": %q}]}` + "\n\n"
	cases := map[string]struct {
		status      int
		body, shown string
	}{
		"refused":  {503, `{"error": {"message": "no room for <b>it</b>"}}`, "no room for <b>it</b>"},
		"guarded":  {403, `{"error": "another site"}`, "another site"},
		"proxied":  {502, `<html>Bad gateway`, "The API answered 502"},
		"unworded": {500, `{}`, "The API answered 500"},
		"failed":   {200, piece + `data: {"error": {"message": "the node stopped"}}` + "\n\n", "Half|the node stopped"},
		"ended":    {200, piece, "Half|The answer broke off"},
		"dropped":  {200, piece, "The answer broke off"}, // the browser may discard what had come
		"long":     {200, piece + fmt.Sprintf(ending, "length"), "Half|Cut off at the token limit"},
		"silent":   {200, fmt.Sprintf(ending, "stop"), "It said nothing"},
	}
	server, mux := httptest.NewUnstartedServer(nil), http.NewServeMux()
	mux.Handle("/", handlerFor("http://"+server.Listener.Addr().String(), api.Guard{}, newFakeNode(0, 1)))
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Model    string
			Messages []struct{ Content string }
		}
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.Model == "trained" {
			_, _ = fmt.Fprintf(w, piece+ending, "stop")
			return
		}
		name := asked.Messages[0].Content
		w.WriteHeader(cases[name].status)
		_, _ = fmt.Fprint(w, cases[name].body)
		if w.(http.Flusher).Flush(); name == "dropped" {
			panic(http.ErrAbortHandler)
		}
	})
	server.Config.Handler = mux
	server.Start()
	defer server.Close()

	p := openPage(t, startBrowser(t), server.URL, "status of (403|50.)")
	p.shows("#ask-note", "before training")
	ask := func(question string) {
		p.do(fmt.Sprintf(`find("#question").value = %q; find("#ask-form").requestSubmit()`, question))
	}
	for name, c := range cases {
		ask(name)
		p.shows("#answers .start", strings.Split(c.shown, "|")...)
		p.await(`text("#answers .trained samp") === "Half" && count("#answers small") === 1`)
	}
	server.Close()
	ask("anyone?")
	p.await(`all("#answers .failed").map((note) => note.innerText).join() === "Not running,Not running"`)
}

// TestDashboardAsksAsInTraining has a server that answers with what it was asked.
func TestDashboardAsksAsInTraining(t *testing.T) {
	n := newFakeNode(0, 1)
	n.snapshot.Groups = []report.RecentGroup{{Task: "countdown:1", Question: "Make 17 from 9, 4, 2.", Prompt: "make 9 4 2:17="}}
	server, mux := httptest.NewUnstartedServer(nil), http.NewServeMux()
	mux.Handle("/", handlerFor("http://"+server.Listener.Addr().String(), api.Guard{}, n))
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Messages []struct{ Content string } }
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
			t.Error(err)
			return
		}
		echo := r.URL.Query().Get("task") + "|" + asked.Messages[0].Content
		_, _ = fmt.Fprintf(w, `data: {"choices": [{"delta": {"content": %q}, "finish_reason": "stop"}]}`+"\n\n", echo)
	})
	server.Config.Handler = mux
	server.Start()
	t.Cleanup(server.Close)

	p := openPage(t, startBrowser(t), server.URL)
	const answered = `text("#answers .trained samp") === %q`
	ask := func(question, want string) {
		p.do(fmt.Sprintf(`find("#question").value = %q; find("#ask-form").requestSubmit()`, question))
		p.await(fmt.Sprintf(answered, want))
	}
	p.click("#examples button")
	p.await(fmt.Sprintf(answered, "countdown:1|make 9 4 2:17="))
	ask("Anything else?", "|Anything else?")
	// A question is still known when its group has left the page.
	n.change(func(s *report.Snapshot) { s.Groups = []report.RecentGroup{{Question: "newer"}} })
	p.shows("#groups", "newer")
	ask(" Make 17 from 9, 4, 2.\n", "countdown:1|make 9 4 2:17=")
}

// fakeNodes returns the first n members of a swarm.
func fakeNodes(n, swarmSize int) (nodes []*fakeNode) {
	for i := range n {
		nodes = append(nodes, newFakeNode(i, swarmSize))
	}
	return nodes
}

// change alters what a node shows from now on. It must replace a list or a map, not write into one.
func (n *fakeNode) change(alter func(*report.Snapshot)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	alter(&n.snapshot)
}

func pickingANode(p page, nodes []*fakeNode) {
	p.shows("#headline", "51.5%", "+21.5 points", "measured at round 200, next at 220")
	p.await(`count("#heldout .line") === 5 && count("#tasks figure") === 2 && count(".vitals .line") === 16`)
	p.await(`count("#graph .vertex") === 4 && count("#graph .arrow") === 12 && count("#members tbody tr") === 4`)
	p.inEveryLook()

	p.click("#tabs button:nth-child(3)")
	p.await(`text("#headline").includes("51.0%") && count("#heldout .line") === 1 && count("#graph .aside") === 9`)
	p.click("#groups li:nth-child(3) button")
	p.await(`text("#group .asked") === "3 + 10" && count("#group .right") === 1 && count("#follow[hidden]") === 0`)
	p.click("#pause")
	p.await(`text("#state") === "Paused" && find("#pause").hidden && document.activeElement.id === "resume"`)
	if first, second := nodes[0].Status().Phase, nodes[1].Status().Phase; first == report.Paused || second != report.Paused {
		p.Errorf("after pausing the second node, the first is %s and the second %s", first, second)
	}

	p.do(`history.back()`)
	p.shows("#headline", "51.5%")
	p.await(`text("#state") === "3 training, 1 paused" && !find("#pause").hidden && !find("#resume").hidden`)
}

func mixedStates(p page, nodes []*fakeNode) {
	nodes[0].Pause()
	for _, n := range nodes[1:] {
		n.change(func(s *report.Snapshot) { s.Status.Phase, s.Status.Finished = report.Stopped, true })
	}
	p.await(`text("#state") === "1 paused, 3 finished" && find("#pause").hidden`)
	p.shows("#members tbody tr:first-child", "paused")
	p.shows("#members tbody tr:last-child", "finished")
	p.click("#resume")
	p.await(`text("#state") === "1 training, 3 finished"`)
}

func largeTestnet(p page, _ []*fakeNode) {
	p.await(`count("#graph .vertex") === 13 && count("#graph .arrow") === 12 * 12`)
	p.await(`find("#graph").textContent.includes("…000012")`)
	p.await(`new Set(all("#graph circle").map((circle) => getComputedStyle(circle).fill)).size === 13`)
	p.hover("#heldout", 0.9)
	p.shows("#heldout .readout", "Node 1\n", "Node 12", "Mean")
	p.inEveryLook()
}

func measurements(p page, nodes []*fakeNode) {
	// The pointer is near round 60, and only rounds 0 and 200 were measured.
	nodes[0].change(func(s *report.Snapshot) { s.Evaluations = []report.Evaluation{s.Evaluations[0], s.Evaluations[10]} })
	p.await(`find("#heldout .points")?.getAttribute("d").match(/M/g).length === 2`)
	p.hover("#heldout", 0.3)
	p.shows("#heldout .readout", "Round 0", "30.0%")

	// A tie is rounded as the terminal does it.
	tie := 0.3125
	nodes[0].change(func(s *report.Snapshot) {
		s.Evaluations, s.Status.HeldOutBefore, s.Status.HeldOutNow = s.Evaluations[:1], &tie, &tie
		s.Status.Round, s.Status.Phase, s.MinRoundTime = 7, report.Resting, 20
		s.Rounds = []report.Round{{Round: 7, GeneratedTokens: 400, StepTime: 1, RestTime: 19}}
	})
	p.shows("#headline", fmt.Sprintf("%.1f%%", 100*tie), "The starting model", "measured at round 0, next at 20")
	p.await(`!text("#headline").includes("points") && text("#state") === "Resting"`)
	p.await(`text("#figures").includes("20 s") && find("#speed svg").ariaLabel === "This node 20"`)
	nodes[0].change(func(s *report.Snapshot) { s.MinRoundTime = 0.2 })
	p.await(`text("#state") === "Training"`)
}

func peers(p page, nodes []*fakeNode) {
	nodes[0].change(func(s *report.Snapshot) {
		s.Status.Members = slices.Clone(s.Status.Members)
		s.Status.Members[0].Link, s.Status.Members[1].Link = "gone", "relayed"
		s.Status.Members[2].Groups, s.Status.Members[2].Canonical = s.Status.Members[2].Groups+2, 2
		s.Status.Members[3].Claims, s.Status.Members[4].Claims = report.Claim{Role: report.Seeds}, report.Claim{Role: report.Teaches}
		s.Status.GroupsDropped = map[string]int64{"forged": 2, "own_unsent": 5}
		s.Status.GroupsTrainedForeign += 1236
	})
	p.shows("#members tr:nth-child(1):has(td)", "gone")
	p.shows("#members tr:nth-child(2)", "through others")
	p.shows("#members tr:nth-child(3)", "direct", "add, max, sort", "add 3, sort ", "in its own words", "2 as canonical solutions", "53.0%")
	p.await(`all("#members tbody tr").map((row) => row.querySelector(".role")?.innerText).join() === ",,,seed,teacher,,,"`)
	p.shows("#members thead", "Accuracy, as it claims")
	p.shows("#members tr:nth-child(8)", "Earlier peers", "1,234")
	p.await(`text("#members-title").endsWith("of theirs, this run passed over: 2 forged") && find("#graph").textContent.includes("…000004, seed")`)
	p.await(`count("#graph .vertex") === 8 && count("#graph .gone") === 1`)
	p.inEveryLook()
}

func gainsAndGifts(p page, nodes []*fakeNode) {
	says := func(sentence string, alter func(*report.Status)) {
		p.Helper()
		nodes[0].change(func(s *report.Snapshot) { alter(&s.Status) })
		p.await(fmt.Sprintf(`text("#benefit") === %q`, sentence))
	}
	says("Peers have supplied 62% of this node's training.", func(*report.Status) {})
	says("Peers have supplied 62% of this node's training and 2,100 solutions for its library.", func(s *report.Status) {
		s.Library = library.Counts{Solutions: 2500, Questions: 1200, Own: 400, FromPeers: 2100, SolvedFirst: 310}
	})
	p.shows("#balance", "Solved by the swarm\n1,200", "Solved first here\n310", "Training from peers\n62%", "Given to peers\n88\n")
	p.inEveryLook()
	says("Peers have supplied under 1% of this node's training, but none is connected now.", func(s *report.Status) {
		s.Peers, s.PeersShare, s.Library = 0, new(0.001), library.Counts{}
	})
	says("No peer is connected, so the swarm is doing nothing for this node.", func(s *report.Status) { s.PeersShare = nil })
	says("This node is connected to 1 peer, but has not yet trained on anything of theirs.", func(s *report.Status) { s.Peers, s.PeersShare = 1, new(0.0) })
}

func fewQuestions(p page, nodes []*fakeNode) {
	p.await(`count("#headline .gain") === 1`)
	nodes[0].change(func(s *report.Snapshot) {
		s.Status.HeldOutBefore, s.Status.HeldOutSupervised, s.Status.HeldOutNow = new(0.25), new(0.5), new(0.5)
		s.Status.HeldOutQuestions, s.Status.HeldOutMargin = 4, 0.49
		s.Evaluations = []report.Evaluation{{Accuracy: new(0.25)}, {Accuracy: new(0.5)}, {Round: 200, Accuracy: new(0.5)}}
	})
	p.shows("#headline", "+25.0 points within the margin")
	p.shows("#caveats", "4 held-out questions", "within about 49.0 points", "After the supervised steps: 50.0%, so the rounds gained +0.0 points")
	p.await(`count("#headline .gain") === 0 && find("#heldout").textContent.includes("after the supervised steps, 50.0%")`)
	p.inEveryLook()
}

func anotherGroup(p page, nodes []*fakeNode) {
	nodes[0].change(func(s *report.Snapshot) {
		s.Groups = slices.Clone(s.Groups)
		for i := range s.Groups {
			s.Groups[i].Completions = slices.Repeat(s.Groups[i].Completions, 20)
		}
	})
	p.await(`count(".completions li") === 40`)
	// What is drawn at the middle of the question must be the question.
	const inView = `text(".asked") === %q && (({ x, y, height }) => document.elementFromPoint(x + 2, y + height / 2))(find(".asked").getBoundingClientRect()) === find(".asked")`
	p.do(`find("#group").scrollTop = 500`)
	p.click("#groups li:nth-child(2) button")
	p.await(fmt.Sprintf(inView, "2 + 10"))

	p.onPhone()
	p.do(`find("#groups").scrollIntoView({ block: "end" })`)
	p.check(chromedp.Do(p.tab, chromedp.Tap(chromedp.CSS("#groups li:nth-child(3) button"))))
	p.await(fmt.Sprintf(inView, "3 + 10"))
}

func reading(p page, nodes []*fakeNode) {
	// advance gives the node a new group and a reworded warning, and waits for the page to hear of it.
	round := 200
	advance := func() {
		round++
		nodes[0].change(func(s *report.Snapshot) {
			s.Groups = slices.Concat([]report.RecentGroup{{Question: fmt.Sprint("new in ", round)}}, s.Groups)
			s.Status.Round, s.Status.Warnings = round, []swarm.Warning{{Code: "no-signal", Message: fmt.Sprintf("for %d rounds: lower --lr", round)}}
		})
		p.shows("#warnings", fmt.Sprint(round))
	}
	p.click("#address")
	advance()
	p.await(`getSelection().toString().endsWith("` + fakeID(0) + `")`)
	p.do(`const words = find("#warnings li").lastChild; getSelection().setBaseAndExtent(words, words.length - 4, words, words.length)`)
	advance()
	p.await(`getSelection().toString() === "--lr" && text("#groups .question") === "new in 202"`)

	p.tabInto("#groups")
	advance()
	p.await(`find("#groups button") === document.activeElement && text("#groups .question") === "new in 202"`)

	p.onPhone()
	p.check(chromedp.Do(p.tab, chromedp.Tap(chromedp.CSS("#follow"))))
	p.shows("#groups", "new in 203")
	p.check(chromedp.Do(p.tab, chromedp.Tap(chromedp.CSS("#group .byline"))))
	advance()
	p.shows("#groups", "new in 204")
}

func partialCredit(p page, nodes []*fakeNode) {
	nodes[0].change(func(s *report.Snapshot) {
		s.Status.HeldOutBefore, s.Status.HeldOutNow = new(0.0), new(0.0)
		s.Status.HeldOutRewardBefore, s.Status.HeldOutReward = new(0.25), new(0.9)
		s.Evaluations = []report.Evaluation{{Reward: new(0.25)}, {Round: 200, Reward: new(0.9)}}
		s.Groups = []report.RecentGroup{{Author: fakeID(0), Task: "geography.csv", Question: "\u200fما هي عاصمة مصر؟", Answer: "القاهرة"}}
		for _, reward := range []float64{1, 0.99996, 0.999, 0.004, 0, -1} {
			s.Groups[0].Completions = append(s.Groups[0].Completions, report.RecentCompletion{Text: "קהיר.", Ended: reward > 0, Reward: reward})
		}
	})
	p.shows("#headline", "0.9", "+0.65", "mean held-out reward, from 0.25")
	p.await(`find("#heldout svg").ariaLabel === "This node 0.9"`)
	p.await(`all(".completions b").map((b) => b.innerText).join(" ") === "1 >0.999 0.999 0.004 0 −1"`)
	p.await(`all(".completions small").map((label) => label.innerText.split(",")[0]).join() === "right,partial,partial,partial,wrong,wrong"`)
	p.await(`all(".asked, .question, #group samp").every((words) => words.matches(":dir(rtl)"))`)
	p.inEveryLook()
}

func newNode(p page, nodes []*fakeNode) {
	p.await(`text("#headline").includes("Measuring") && text("#subject").includes("alone") && !text("body").includes("taught")`)
	p.inEveryLook()
	nodes[0].change(func(s *report.Snapshot) {
		s.Status.Phase, s.Status.Warnings = report.Evaluating, []swarm.Warning{{Code: "no-heldout", Message: "add rows"}}
	})
	p.shows("#headline", "No held-out score")
}

func seed(p page, _ []*fakeNode) {
	p.await(`text("#subject").includes("Seed") && count("#members tbody tr") === 1 && !text("body").includes("Held-out")`)
	p.shows("#benefit", "This node is a seed")
	p.inEveryLook()
}

func teacher(p page, nodes []*fakeNode) {
	nodes[0].change(func(s *report.Snapshot) {
		*s = report.Snapshot{Groups: s.Groups, Status: report.Status{
			ID: s.Status.ID, Model: "large", Swarm: "lab", Role: report.Teaches, Phase: report.Teaching, Peers: 2, Members: s.Status.Members,
			Teaching: &report.TeacherCounts{Requests: 400, Questions: 50, Solved: 41}, Given: 77, Library: library.Counts{Questions: 90, SolvedFirst: 38},
		}}
	})
	p.await(`text("#subject") === "Teacher · Swarm lab · large" && text("#state") === "Teaching" && !find("#pause").hidden`)
	p.shows("#benefit", "This node is a teacher")
	p.shows("#balance", "Solved first here\n38", "Given to peers\n77")
	p.await(`!/held-out|training|trained on|rounds/i.test(text("main")) && text("#figures").includes("Solved\n41") && count("#groups button") === 2`)
	p.inEveryLook()
	nodes[0].change(func(s *report.Snapshot) { s.Status.Phase = report.Resting })
	p.shows("#state", "Nothing more to ask")
}

func hostileText(p page, _ []*fakeNode) {
	for _, place := range []string{
		"#subject", "#warnings", "#tasks", "#members td:nth-child(3)", "#members td:nth-child(4)", "#members td:nth-child(6)",
		"#members-title", "#groups", ".byline", ".asked", ".answer", ".completions",
	} {
		p.shows(place, `</script><img src=x onerror="window.broken=1">`, `\u001b[2J\u202e`)
	}
	p.await(`count("img") === 1 && count("script") === 1 && !window.broken`)
	p.inEveryLook()
}
