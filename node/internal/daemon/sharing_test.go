package daemon

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-cid"

	"starling/identity"
	"starling/node/internal/export"
	"starling/node/internal/health"
	"starling/node/internal/invite"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/rollouts/tasks"
	"starling/swarm"
)

var markerSeeds = flag.Int("marker-seeds", 2, "how many random sequences TestMarkersGoOnlyWhereTheyAreSent tries")

// The markers in a private file's cells.
const used, unused, heldOut = "USEDCELL", "SPARECELL", "HELDOUTCELL"

// markedFiles returns a file to train on, and one of test questions, half of which are in the first too.
func markedFiles(t *testing.T) tasks.Config {
	train, test := "question,answer,id\n", "question,answer,id\n"
	for i := range 200 {
		train += fmt.Sprintf("%s %d,%d,%s\n", used, i, i%10, unused)
		if row := fmt.Sprintf("%s %d,%d,%s\n", heldOut, i, i%10, unused); i < 20 {
			train, test = train+row, test+row
		} else if i < 40 {
			test += row
		}
	}
	dir := t.TempDir()
	q := tasks.Config{Data: []string{filepath.Join(dir, "train.csv")}, EvalData: []string{filepath.Join(dir, "test.csv")}}
	noError(t, errors.Join(os.WriteFile(q.Data[0], []byte(train), 0o600), os.WriteFile(q.EvalData[0], []byte(test), 0o600)))
	return q
}

// visit runs a node to its end while a member of its swarm looks on, and returns all that the
// member can get: the invitation, the files that it names, and the node's groups.
func visit(t *testing.T, n *Node) string {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	before := n.Status()
	v, err := invite.Parse(before.Invite)
	noError(t, err)
	blocks := make(chan []byte, 1000)
	visitor, err := swarm.Join(swarm.Config{
		Name: v.Name, SwarmKey: n.config.Key, Join: v.Join(), Listen: onLoopback().Listen,
		Check: func(_ context.Context, b swarm.Block) swarm.Verdict { blocks <- b.Data; return swarm.Ignore },
	})
	noError(t, err)
	defer func() { _ = visitor.Close() }()
	noError(t, errors.Join(visitor.Await(ctx), n.Run(ctx)))

	seen := fmt.Sprintf("%+v", v)
	folder, err := os.OpenRoot(t.TempDir())
	noError(t, err)
	defer func() { _ = folder.Close() }()
	for _, f := range slices.Concat(v.Questions.Data, v.Questions.EvalData) {
		if id, err := cid.Cast(f.CID); err == nil {
			noError(t, visitor.FetchFile(ctx, swarm.File{CID: id, Size: f.Size}, folder, f.Name, nil))
			text, _ := folder.ReadFile(f.Name)
			seen += string(text)
		}
	}
	for published := n.Status().GroupsPublished > before.GroupsPublished; published && len(blocks) == 0; time.Sleep(10 * time.Millisecond) {
		visitor.CatchUp(16)
		noError(t, ctx.Err())
	}
	for len(blocks) > 0 {
		seen += string(<-blocks)
	}
	return seen
}

// Whatever the starts, joins, changes of swarm or of account, and exports: the cells that training uses are seen
// in a swarm just while this user has sent them there, and unused and held-out cells are seen nowhere.
func TestMarkersGoOnlyWhereTheyAreSent(t *testing.T) {
	for seed := range uint64(*markerSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { testMarkers(t, rand.New(rand.NewPCG(seed, 2))) })
	}
}

func testMarkers(t *testing.T, random *rand.Rand) {
	files, dir, keyFile := markedFiles(t), t.TempDir(), filepath.Join(t.TempDir(), "lab.key")
	noError(t, identity.GenerateSwarmKey().Save(keyFile))
	var story []string
	in, agreed, rounds := "", false, 0 // the swarm, and whether this user has agreed to share with it

	for step := range 16 {
		c := loneStarter(dir, rounds+1)
		c.Rejoin, c.Swarm, c.EvalQuestions = true, onLoopback(), 8
		move := []string{"stay", "stay", "a", "b", "private", "invited", "alone", "other account"}[random.IntN(8)]
		givesFiles, shares := random.IntN(3) > 0, random.IntN(4) == 0
		if step == 0 {
			move, givesFiles, shares = "a", true, true
		}
		switch move {
		case "a", "b":
			c.Swarm.Name, c.Forget = move, []string{"swarm-key"}
		case "private":
			c.Swarm.Name, c.Swarm.KeyFile = move, keyFile
		case "invited":
			c.Swarm.Join = []string{invitationTo(t, move, invite.Questions{})}
		case "other account":
			changeAccount(t)
			agreed = false
		}
		if c.Swarm.ShareData = shares; givesFiles {
			c.Questions = files
		}
		if move == "alone" {
			c.Rejoin, c.Swarm = false, nil
		}
		story = append(story, fmt.Sprintf("%s (files %t, --share-data %t)", move, givesFiles, shares))

		n, err := Open(t.Context(), c)
		if err != nil && !givesFiles && strings.Contains(err.Error(), "has not been shown") {
			continue
		}
		noError(t, err)
		if now := n.Status().Swarm; now != in {
			in, agreed = now, false
		}
		agreed = in != "" && (agreed || shares || move == "private" && givesFiles)
		seen := ""
		if rounds++; in == "" {
			noError(t, n.Run(t.Context()))
		} else {
			seen = visit(t, n)
		}
		noError(t, n.Close())
		if strings.Contains(seen, used) != agreed || strings.Contains(seen, unused) || strings.Contains(seen, heldOut) {
			t.Fatalf("after %q, with sharing agreed: %t, a member of %q saw %.600q", story, agreed, in, seen)
		}

		if random.IntN(4) == 0 {
			out := filepath.Join(t.TempDir(), "model")
			_, err := export.Write(openTestModel(t, model.Source{Home: dir}), export.Options{Format: "hf", Path: out})
			noError(t, err)
			all := strings.Join(slices.Collect(maps.Values(folderContents(t, out))), "")
			if strings.Contains(all, used) || strings.Contains(all, unused) || strings.Contains(all, heldOut) {
				t.Fatalf("after %q an export holds a cell", story)
			}
		}
	}
}

func TestSomeoneElsesHomeSharesOnlyOnThisUsersWord(t *testing.T) {
	c := onSwarm(t, SwarmConfig{Name: "lab", ShareData: true})
	c.Questions = markedFiles(t)
	noError(t, openNode(t, c).Close())
	changeAccount(t)
	for i, start := range []struct{ gives, shares bool }{{false, false}, {false, false}, {true, true}, {false, true}} {
		n := openNode(t, Config{Home: c.Home, Rounds: i + 1, Rejoin: true, Swarm: &SwarmConfig{ShareData: start.gives}})
		warns := warningText(n.Status(), health.Unconfirmed) != ""
		if shared := strings.Contains(visit(t, n), used); shared != start.shares || warns == shared {
			t.Errorf("start %d: shared %t, warns %t", i, shared, warns)
		}
		noError(t, n.Close())
	}
}

func TestALinkAmongFetchedFilesIsNotSharedUnasked(t *testing.T) {
	c := onSwarm(t, SwarmConfig{Name: "lab"})
	link := filepath.Join(c.Home, "data", swarm.ID("lab", nil), "hash", "rows.csv")
	noError(t, errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(markedFiles(t).Data[0], link)))
	c.Questions.Data, c.Rounds = []string{link}, 1
	if seen := visit(t, openNode(t, c)); strings.Contains(seen, used) {
		t.Errorf("a member saw %.300q", seen)
	}
}

func TestAnInvitationOutlivesAChangeToItsFile(t *testing.T) {
	var log journal
	c := onSwarm(t, SwarmConfig{Name: "lab", ShareData: true})
	c.Questions, c.Log = markedFiles(t), log.logger()
	founder := openNode(t, c)
	log.want(t, "can fetch the prompts (question) and answers (answer) of 200 rows")
	log.want(t, "can fetch hashes of 40 prompts")
	noError(t, os.Rename(writeSums(t), c.Questions.Data[0]))
	awaitStatus(t, founder, "a warning", func(s report.Status) bool { return warningText(s, health.DataChanged) != "" })

	joiner := openNode(t, onSwarm(t, SwarmConfig{Join: []string{founder.Status().Invite}}))
	file := joiner.trainer.Set.Files()[0]
	for row := range file.Rows {
		q := must(file.Question(row))
		if _, err := founder.trainer.Set.Rebuild(q.Ref); (err == nil) != (q.Split == tasks.Train) {
			t.Fatalf("the founder has %v for the joiner's %s, which is for %s", err, q.Ref, q.Split)
		}
	}
	noError(t, founder.Close())
	c.Questions.Prompt, c.Questions.Answer = "1", "2"
	openNode(t, c)
	log.want(t, "newcomers need a fresh invitation")
}
