// Package report holds what a node tells of itself: its status, its rounds and its evaluations.
package report

import (
	"cmp"
	"time"

	"starling/node/internal/learner"
	"starling/node/internal/library"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// Phase is what a node is doing, such as "generating" or "paused".
type Phase string

// The phases.
const (
	Starting   Phase = "starting"
	Imitating  Phase = "imitating" // supervised steps before the first round
	Evaluating Phase = "evaluating"
	Generating Phase = "generating"
	Updating   Phase = "updating"
	Saving     Phase = "saving"
	Waiting    Phase = "waiting" // for peers' groups, with no local questions
	Resting    Phase = "resting" // between rounds, for MinRoundTime; or a teacher with no question left
	Paused     Phase = "paused"
	Seeding    Phase = "seeding" // a seed's only phase
	Teaching   Phase = "teaching"
	Stopped    Phase = "stopped"
)

// Summary is what a node has achieved, earlier runs included. An accuracy is nil
// if it was not measured.
type Summary struct {
	ID                   string   `json:"id"`
	Model                string   `json:"model"`
	Rounds               int      `json:"rounds"`
	HeldOutBefore        *float64 `json:"heldout_before"`
	HeldOutSupervised    *float64 `json:"heldout_supervised,omitempty"` // after the supervised steps
	HeldOutAfter         *float64 `json:"heldout_after"`                // at the latest evaluation
	HeldOutRound         int      `json:"heldout_round"`                // when that was: a signal does not wait for a slow one
	LenientBefore        *float64 `json:"lenient_before"`               // counting right answers in any format
	LenientAfter         *float64 `json:"lenient_after"`
	RewardBefore         *float64 `json:"heldout_reward_before"`    // mean reward on the held-out questions
	Margin               float64  `json:"heldout_margin,omitempty"` // half of the 95% interval of the next
	RewardAfter          *float64 `json:"heldout_reward_after"`
	GroupsReceived       int64    `json:"groups_received"`
	GroupsTrainedForeign int64    `json:"groups_trained_foreign"`

	SupervisedSteps  int     `json:"supervised_steps,omitzero"`
	FirstLoss        float64 `json:"supervised_loss_first,omitzero"` // the ends of their curve
	LastLoss         float64 `json:"supervised_loss_last,omitzero"`
	SolutionsLeftOut int     `json:"solutions_left_out,omitzero"` // that they could not imitate whole

	HeldOutLossBefore float64 `json:"heldout_loss_before,omitzero"` // on the files that no verifier can judge
	HeldOutLossAfter  float64 `json:"heldout_loss_after,omitzero"`

	Teaching *TeacherCounts `json:"teaching,omitempty"` // nil unless the node is a teacher
}

// TeacherCounts says what a teacher has done in this start.
type TeacherCounts struct {
	Requests  int64 `json:"requests"`  // for one completion or turn each, retries included
	Questions int64 `json:"questions"` // that got a graded answer; one that is tried again counts again
	Solved    int64 `json:"solved"`    // of those
	CutOff    int64 `json:"cut_off"`   // completions that reached the token limit
	Failed    int64 `json:"failed"`    // completions that the endpoint or the reward failed on, which are not wrong answers
}

// Status is a node at a glance. Counts include earlier runs of the same home.
type Status struct {
	ID        string `json:"id"`
	Model     string `json:"model"`
	Device    string `json:"device"`
	Precision string `json:"precision"`
	Plan      string `json:"plan"` // the memory plan, in words
	Rule      string `json:"rule"`
	Round     int    `json:"round"` // rounds done
	Phase     Phase  `json:"phase"`
	Finished  bool   `json:"finished"` // it stopped because its rounds or its time were up
	Role      Role   `json:"role"`

	// Settings are the run's flags as in force, with underscores for hyphens. Those that are off are absent.
	Settings map[string]any `json:"settings"`

	Swarm     string   `json:"swarm"`     // its name; empty when training alone
	Peers     int      `json:"peers"`     // open connections
	Addresses []string `json:"addresses"` // fit for --join
	BytesIn   int64    `json:"bytes_in"`  // in this run
	BytesOut  int64    `json:"bytes_out"`

	Invite          string           `json:"invite,omitempty"`           // the invitation, which --join also takes
	Reachability    string           `json:"reachability,omitempty"`     // "public", "private" (behind NAT) or "unknown"
	MessagesDropped map[string]int64 `json:"messages_dropped,omitempty"` // before they gave a group; by reason, in this run

	GroupsPublished      int64            `json:"groups_published"`
	GroupsReceived       int64            `json:"groups_received"`
	GroupsTrainedForeign int64            `json:"groups_trained_foreign"`
	GroupsPooled         int              `json:"groups_pooled"`
	GroupsDropped        map[string]int64 `json:"groups_dropped"` // by reason, in this run
	GroupsFetched        int64            `json:"groups_fetched"` // own groups that any peer has fetched, in this run

	Library library.Counts `json:"library"`
	// Given counts the times that a peer has fetched a group or a solution which this node wrote.
	Given int64 `json:"given"`
	// PeersShare is how much of the rounds' training came from peers, from 0 to 1. It is nil until there has been any.
	PeersShare *float64 `json:"peers_share"`

	Teaching *TeacherCounts `json:"teaching,omitempty"` // nil unless the node is a teacher

	Members []Peer `json:"members,omitempty"` // those trained on, most groups first, and then other neighbours

	HeldOutBefore *float64 `json:"heldout_before"` // nil until the first evaluation
	HeldOutNow    *float64 `json:"heldout_now"`
	HeldOutBest   *float64 `json:"heldout_best"`

	HeldOutSupervised *float64 `json:"heldout_supervised,omitempty"` // after the supervised steps
	HeldOutQuestions  int      `json:"heldout_questions,omitempty"`  // that the latest evaluation judged

	// The mean reward on the same questions, which picks the best checkpoint.
	HeldOutReward           *float64 `json:"heldout_reward"`
	HeldOutRewardBefore     *float64 `json:"heldout_reward_before"`
	HeldOutRewardSupervised *float64 `json:"heldout_reward_supervised,omitempty"`
	HeldOutMargin           float64  `json:"heldout_margin,omitempty"` // half of the 95% interval of the latest

	PlannedMemory int64           `json:"planned_memory_bytes"`
	PeakMemory    int64           `json:"peak_memory_bytes"` // as the device's allocator counts it
	Started       time.Time       `json:"started"`
	API           string          `json:"api"` // a URL, filled in by whoever serves it
	Warnings      []swarm.Warning `json:"warnings"`
}

// Round is one line of metrics.jsonl. Names are TRL's where it has one. The
// figures on rewards, completions and entropy count the node's own groups only.
type Round struct {
	Version int       `json:"version"`
	Round   int       `json:"round"`
	Time    time.Time `json:"time"`

	// SupervisedStep counts from 1 in the line of a supervised step, whose Round is the number of rounds before it.
	SupervisedStep   int `json:"supervised_step,omitzero"`
	SolutionsLeftOut int `json:"solutions_left_out,omitzero"` // so far
	// EvalLoss is on the held-out rows of the files that no verifier can judge, if it was measured after this step.
	EvalLoss float64 `json:"eval_loss,omitzero"`

	Reward            float64            `json:"reward"`
	RewardStd         float64            `json:"reward_std"`
	FracRewardZeroStd float64            `json:"frac_reward_zero_std"`
	RewardByTask      map[string]float64 `json:"reward_by_task,omitempty"`
	RewardParts       map[string]float64 `json:"reward_parts,omitempty"` // the mean of each that the reward names
	MeanLength        float64            `json:"completions/mean_length"`
	ClippedRatio      float64            `json:"completions/clipped_ratio"`
	Entropy           float64            `json:"entropy"`     // estimated from the sampled tokens
	KL                float64            `json:"kl,omitzero"` // from the starting model, with --kl-beta
	Loss              float64            `json:"loss"`
	GradNorm          float64            `json:"grad_norm"`
	LearningRate      float64            `json:"learning_rate"`
	NumTokens         int64              `json:"num_tokens"` // prompt and completion tokens so far

	GeneratedTokens int `json:"generated_tokens"` // this and the rest: in this round
	TrainedTokens   int `json:"trained_tokens"`
	GroupsLocal     int `json:"groups_local"`
	GroupsForeign   int `json:"groups_foreign"` // those trained on
	RewardsSkipped  int `json:"rewards_skipped,omitempty"`

	StepTime     float64 `json:"step_time"` // seconds, as are the next three
	GenerateTime float64 `json:"generate_time"`
	RewardTime   float64 `json:"reward_time"` // waiting for rewards or environments, with nothing to generate
	UpdateTime   float64 `json:"update_time"`
	RestTime     float64 `json:"rest_time,omitzero"` // seconds spent resting or waiting before the round
	PeakMemory   int64   `json:"peak_memory_bytes"`
	BytesIn      int64   `json:"bytes_in"` // so far in this run
	BytesOut     int64   `json:"bytes_out"`

	HeldOut       *float64 `json:"heldout,omitempty"` // if an evaluation followed the round
	HeldOutReward *float64 `json:"heldout_reward,omitempty"`
}

// Step is a point on the curve of the supervised loss: the mean of so many Steps, the last of which is Step.
type Step struct {
	Step  int     `json:"step"`
	Steps int     `json:"steps"`
	Loss  float64 `json:"loss"`
}

// HeldOutLoss is a point on the curve of the loss on held-out rows, after so many supervised steps.
type HeldOutLoss struct {
	Step int `json:"step"`
	learner.Loss
}

// Evaluation is the accuracy on the validation questions after some rounds.
type Evaluation struct {
	Round    int                `json:"round"`
	Time     time.Time          `json:"time"`
	Accuracy *float64           `json:"accuracy"` // it and the next two are nil unless the rewards say what is right
	Lenient  *float64           `json:"lenient"`  // with the answer found anywhere at the end, in any format
	Tasks    map[string]float64 `json:"tasks"`
	Reward   *float64           `json:"reward,omitempty"` // the mean; nil if the first release measured it
	Length   float64            `json:"length,omitempty"` // of an answer, in tokens
}

// RecentGroup is a group that the node made or trained on, for reading. All of its text is untrusted.
type RecentGroup struct {
	Round       int                `json:"round"`
	Author      string             `json:"author"`
	Foreign     bool               `json:"foreign"`
	Task        string             `json:"task"`
	Question    string             `json:"question"`
	Prompt      string             `json:"prompt,omitempty"` // what to ask this node's model, to put the question as training did
	Answer      string             `json:"answer"`
	Completions []RecentCompletion `json:"completions"`
}

// RecentCompletion is one answer of a RecentGroup, with this node's reward for it.
type RecentCompletion struct {
	Text   string  `json:"text"`
	Ended  bool    `json:"ended"`
	Reward float64 `json:"reward"`
	// Turns is an episode message by message. Text then holds only the policy's last words.
	Turns []tasks.Message `json:"turns,omitempty"`
}

// Snapshot is all that a dashboard shows of one node. Every list is bounded.
type Snapshot struct {
	Status      Status        `json:"status"`
	Last        *Round        `json:"last"`        // nil before this run's first round
	Rounds      []Round       `json:"rounds"`      // the whole history, oldest first, neighbours averaged as it grows
	Evaluations []Evaluation  `json:"evaluations"` // oldest first; the first is the starting model's
	Groups      []RecentGroup `json:"groups"`      // newest first

	Steps         []Step        `json:"supervised_steps,omitempty"` // oldest first
	HeldOutLosses []HeldOutLoss `json:"heldout_losses,omitempty"`   // likewise

	MinRoundTime float64 `json:"min_round_seconds,omitempty"`
}

// A Peer is a member that the node is connected to or has trained on, with what each has had of the other.
type Peer struct {
	ID   string `json:"id"`
	Link string `json:"link"` // "direct", "relayed" (its new groups come through others) or "gone"

	Claims Claim `json:"claims,omitzero"` // only while the link is direct

	// These are as its groups say: untrusted text, and empty until one has been fetched.
	Model     string   `json:"model"`
	Questions []string `json:"questions,omitempty"` // tasks, with "data" for rows of a file; in this run

	Groups    int64            `json:"groups"`          // of its, trained on
	Canonical int64            `json:"canonical"`       // those of which only a solution was used, in this node's words
	Tasks     map[string]int64 `json:"tasks,omitempty"` // Groups, by task or file

	Fetched int64 `json:"fetched"` // this node's own groups that it has fetched since it connected
}

// Score is the mean reward, which is the accuracy too where rewards are 0 or 1.
func (e Evaluation) Score() float64 { return *cmp.Or(e.Reward, e.Accuracy, new(0.0)) }
