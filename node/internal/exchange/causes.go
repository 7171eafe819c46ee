package exchange

import "starling/swarm"

// A Cause is a reason why a group, or a completion, went no further.
type Cause int

// The round finds the exported causes, and reports them through Count.
const (
	none Cause = iota

	// No honest node or seed passes these on, so the neighbour is to blame.
	malformed
	oversized
	badSignature
	otherSwarm
	falseTag

	unknownFormat
	unknownTask
	otherTasks
	absentData
	heldOut
	unwanted
	repeat
	blocked
	notAllowed
	lowStanding
	forgedQuestion
	falseReward
	commandWithheld
	rewardFailed
	timedOut
	displaced
	expired

	PromptTooLong
	TemplateRefused
	CompletionOverlong
	CompletionUnlikely

	ownOversized
	ownDataWithheld
	ownUnsent
	unstored

	causeCount
)

// causes holds each cause's name in the status and the metrics and, if the
// user can do something about it, a warning.
var causes = [causeCount]struct{ name, warning string }{
	malformed:    {name: "malformed"},
	oversized:    {name: "oversized"},
	badSignature: {name: "bad_signature"},
	otherSwarm:   {name: "other_swarm"},
	falseTag:     {name: "false_tag"},

	unknownFormat: {"unknown_format", "Peers send groups in a format that this version cannot read, and they are ignored. Upgrade Starling to use them."},
	unknownTask:   {"unknown_task", "Peers send groups on tasks that this version does not know, and they are ignored. Run the same version of Starling as they do."},
	otherTasks:    {"other_tasks", "Peers send groups on a family of built-in tasks that this node does not train on, and they are ignored. To use them, add the family with --tasks."},
	absentData: {"absent_data", "Peers send groups on data that this node lacks, and they are ignored. " +
		"Give it the same rows with --data or, in a private swarm, trust theirs with --peer-questions."},
	heldOut:        {name: "held_out"},
	unwanted:       {name: "unwanted"},
	repeat:         {name: "repeat"},
	blocked:        {name: "blocked"},
	notAllowed:     {"not_allowed", "No group so far is by an author that --allow names. Check those IDs: `starling key show` prints a node's."},
	lowStanding:    {name: "low_standing"},
	forgedQuestion: {name: "forged_question"},
	falseReward:    {name: "false_reward"},
	commandWithheld: {"command_withheld", "Peers' groups on your data are ignored, because your reward command would see strangers' text. " +
		"Use a private swarm (--swarm-key) or, if the command is safe with any input, add --reward-peers."},
	rewardFailed: {"reward_failed", "The reward command failed on some of peers' groups, and they were left out. Run with --log-level debug to see what it says."},
	timedOut:     {name: "timed_out"},
	displaced:    {name: "displaced"},
	expired:      {name: "expired"},

	PromptTooLong:      {name: "prompt_too_long"},
	TemplateRefused:    {name: "template_refused"},
	CompletionOverlong: {name: "completion_overlong"},
	CompletionUnlikely: {name: "completion_unlikely"},

	ownOversized: {"own_oversized", "Some of this node's groups are over 256 KiB, so they are trained on but not shared. Lower --completions or --max-tokens."},
	ownDataWithheld: {"own_data_withheld", "Groups on your data are not published, because anyone can join this swarm and read them. " +
		"Use a private swarm (--swarm-key), or publish them anyway with --share-data."},
	ownUnsent: {name: "own_unsent"},
	unstored:  {name: "unstored"},
}

func (c Cause) String() string { return causes[c].name }

func (c Cause) verdict() swarm.Verdict {
	if c >= malformed && c <= falseTag {
		return swarm.Reject
	}
	return swarm.Ignore
}
