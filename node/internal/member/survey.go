package member

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/invite"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/rollouts"
	"starling/rollouts/tasks/ref"
	"starling/swarm"
)

const (
	surveyLimit = 26 * time.Second
	// A survey listens for this long once it has a peer, and a third of it if that has been enough to see some groups.
	surveyWindow = 12 * time.Second
	surveyIntake = 8 // groups a second
	enoughGroups = 64
	// Older groups say nothing of the traffic now.
	recentGroups = 10 * time.Minute
)

// A SwarmSurvey is what a swarm shows a visitor. Its text is strangers', and its figures rest on their word.
type SwarmSurvey struct {
	Name             string `json:"name"`
	About            string `json:"about"`
	MembersSeen      int    `json:"members_seen"`
	MembersEstimated int    `json:"members_estimated"`
	// These count the groups seen, by model and by task. Groups on any file count as "data".
	Models    map[string]int `json:"models"`
	Questions map[string]int `json:"questions"`
	// GroupsPerMinute is the pace of the authors seen. In a large swarm those are only some.
	GroupsPerMinute float64 `json:"groups_per_minute"`
	// Solved is the most questions that any member's library has solutions to.
	Solved int64 `json:"questions_solved"`
	// Members are those that answered, the most accurate first.
	Members []SurveyedMember `json:"members"`
	// Invitation is what the one given would set for a joiner, by flag. It is there even if the visit fails.
	Invitation map[string][]string `json:"invitation,omitempty"`
}

// A SurveyedMember is a member, and what it says of itself.
type SurveyedMember struct {
	ID     string       `json:"id"`
	Claims report.Claim `json:"claims"`
}

// SurveySwarm visits a swarm for under 30 seconds, with no model and no home. Join may hold an invitation.
func SurveySwarm(ctx context.Context, c settings.Swarm) (SwarmSurvey, error) {
	if !slices.ContainsFunc(c.Join, invite.Is) {
		return visit(ctx, c)
	}
	var survey SwarmSurvey
	v, err := takeInvitation(&c, settings.Record{}, false, false)
	if err == nil {
		survey, err = visit(ctx, c)
	}
	survey.Invitation = v.Flags()
	return survey, err
}

func visit(ctx context.Context, c settings.Swarm) (SwarmSurvey, error) {
	s := settings.Config{Swarm: &c}
	if len(c.Join) == 0 && !c.Public && !c.LAN {
		return SwarmSurvey{}, settings.Invalidf("say where the swarm is, with --join, --lan or --public")
	}
	if err := cmp.Or(s.Complete(), s.Validate()); err != nil {
		return SwarmSurvey{}, err
	}
	seen := tally{
		SwarmSurvey: SwarmSurvey{Name: c.Name, Models: map[string]int{}, Questions: map[string]int{}},
		swarm:       swarm.ID(c.Name, c.Key), made: map[identity.ID][]time.Time{},
	}
	network := s.Network()
	network.Visitor, network.Check, network.About = true, seen.check, ""
	visitor, err := swarm.Join(network)
	if err != nil {
		return SwarmSurvey{}, err
	}
	visitor.SetIntake(surveyIntake)
	census, listened, err := seen.watch(ctx, visitor)
	_ = visitor.Close()
	seen.About, seen.MembersSeen, seen.MembersEstimated = cmp.Or(census.About, c.About), census.Seen, census.Estimated
	seen.GroupsPerMinute = seen.pace(time.Now(), listened)
	seen.addClaims(census.Notes)
	return seen.SwarmSurvey, cmp.Or(ctx.Err(), err)
}

func (s *SwarmSurvey) addClaims(notes map[string][]byte) {
	s.Members = []SurveyedMember{}
	for id, note := range notes {
		claim := report.ParseClaim(note)
		s.Members, s.Solved = append(s.Members, SurveyedMember{id, claim}), max(s.Solved, claim.Solved)
	}
	accuracy := func(m SurveyedMember) float64 { return *cmp.Or(m.Claims.Accuracy, new(-1.0)) }
	slices.SortFunc(s.Members, func(a, b SurveyedMember) int {
		return cmp.Or(cmp.Compare(accuracy(b), accuracy(a)), strings.Compare(a.ID, b.ID))
	})
}

// A tally counts the groups that reach a visitor.
type tally struct {
	SwarmSurvey
	swarm string

	mu     sync.Mutex
	groups int
	made   map[identity.ID][]time.Time // by author
}

func (t *tally) watch(ctx context.Context, visitor *swarm.Swarm) (census swarm.Census, listened time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	if err := visitor.Await(ctx); err != nil {
		return census, 0, err
	}
	start := time.Now()
	var counting sync.WaitGroup
	counting.Go(func() { census = visitor.Census(ctx) })
	for enough := false; !enough && ctx.Err() == nil; time.Sleep(time.Second / 4) {
		visitor.CatchUp(enoughGroups)
		t.mu.Lock()
		listened = time.Since(start)
		enough = listened > surveyWindow || listened > surveyWindow/3 && t.groups >= enoughGroups
		t.mu.Unlock()
	}
	counting.Wait()
	return census, time.Since(start), nil
}

// check passes nothing on, since a visitor cannot score a group.
func (t *tally) check(_ context.Context, block swarm.Block) swarm.Verdict {
	signed, err := rollouts.Decode(block.Data)
	if err != nil || signed.Swarm != t.swarm {
		return swarm.Ignore
	}
	task, _, _ := strings.Cut(signed.Question.Ref, "/")
	if ref.IsRow(signed.Question.Ref) {
		task = "data"
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups++
	t.Models[group.Clip(signed.Model, 100)]++
	t.Questions[group.Clip(task, 100)]++
	t.made[signed.Author] = append(t.made[signed.Author], signed.Time)
	return swarm.Ignore
}

// pace sums each author's groups a minute, since the oldest of them that is recent. Neighbours give their
// newest groups first, so a slow author is measured over minutes even by a visit of seconds.
func (t *tally) pace(now time.Time, listened time.Duration) (perMinute float64) {
	for _, times := range t.made {
		span, groups := listened, 0.0
		for _, made := range times {
			if age := now.Sub(made); age.Abs() < recentGroups {
				span, groups = max(span, age), groups+1
			}
		}
		perMinute += groups / max(span, time.Second).Minutes()
	}
	return math.Round(10*perMinute) / 10
}
