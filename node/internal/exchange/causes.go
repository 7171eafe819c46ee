package exchange

import (
	"starling/node/internal/group"
	"starling/swarm"
)

const (
	none group.Cause = ""

	malformed    group.Cause = "malformed"
	oversized    group.Cause = "oversized"
	badSignature group.Cause = "bad_signature"
	otherSwarm   group.Cause = "other_swarm"
	falseTag     group.Cause = "false_tag"

	unknownFormat   group.Cause = "unknown_format"
	oldVersion      group.Cause = "old_version"
	unknownTask     group.Cause = "unknown_task"
	otherTasks      group.Cause = "other_tasks"
	absentData      group.Cause = "absent_data"
	heldOut         group.Cause = "held_out"
	unwanted        group.Cause = "unwanted"
	repeat          group.Cause = "repeat"
	blocked         group.Cause = "blocked"
	notAllowed      group.Cause = "not_allowed"
	lowStanding     group.Cause = "low_standing"
	forgedQuestion  group.Cause = "forged_question"
	falseReward     group.Cause = "false_reward"
	commandWithheld group.Cause = "command_withheld"
	rewardFailed    group.Cause = "reward_failed"
	timedOut        group.Cause = "timed_out"
	displaced       group.Cause = "displaced"
	expired         group.Cause = "expired"

	episodeDiffers    group.Cause = "episode_differs"
	environmentFailed group.Cause = "environment_failed"
	tooManyTurns      group.Cause = "too_many_turns"
	ownUnrepeatable   group.Cause = "own_unrepeatable"

	ownOversized    group.Cause = "own_oversized"
	ownDataWithheld group.Cause = "own_data_withheld"
	ownUnsent       group.Cause = "own_unsent"
	unstored        group.Cause = "unstored"
)

// advice is the warning for each cause that the user can do something about.
var advice = map[group.Cause]string{
	unknownFormat: "Peers send groups in a format that this version cannot read, and they are ignored. Upgrade Starling to use them.",
	oldVersion:    "Some peers run an older Starling, whose graders differ, and their groups are ignored. Ask them to upgrade.",
	unknownTask:   "Peers send groups on tasks that this version does not know, and they are ignored. Run the same version of Starling as they do.",
	otherTasks: "Peers send groups on a family of built-in tasks that this node does not train on, and they are ignored. " +
		"To use them, add the family with --tasks.",
	absentData: "Peers send groups on data that this node lacks, and they are ignored. " +
		"Give it the same rows with --data or, in a private swarm, trust theirs with --peer-questions.",
	notAllowed: "No group so far is by an author that --allow names. Check those IDs: `starling key show` prints a node's.",
	commandWithheld: "Peers' groups on your own questions are ignored, because your reward command or environment would see strangers' text. " +
		"Use a private swarm (--swarm-key) or, if the command is safe with any input, add --reward-peers.",
	rewardFailed: "The reward command failed on some of peers' groups, and they were left out. Run with --log-level debug to see what it says.",
	timedOut: "Some of peers' groups could not be scored in time, and were left out. " +
		"If a reward command is slow, raise --reward-workers.",
	episodeDiffers: "Some of peers' episodes went otherwise when replayed in your environment, and were left out. " +
		"Run the same version of it as they do.",
	environmentFailed: "Your environment failed, or had no room, on some of peers' episodes, and they were left out. Give it more sessions.",
	tooManyTurns:      "Some of peers' episodes have more turns than this node allows, and were left out. Raise --max-turns to use them.",
	ownUnrepeatable: "Your environment answered the same seed and actions differently when an episode was replayed, so its episodes " +
		"are trained on but not shared. Draw all of its randomness from the seed that reset is given.",
	group.SkipsSteps: "Most of the solutions from trusted peers are far shorter than this model's own answers. Imitating them would teach it to stop reasoning, " +
		"so they are left out. For steps, start the teacher again under a new --swarm name, with a --system that asks for them. " +
		"Bare answers need no teacher: --supervised-steps 20 teaches them from your file.",
	ownOversized: "Some of this node's groups are over 256 KiB, so they are trained on but not shared. Lower --completions or --max-tokens.",
	ownDataWithheld: "Groups on your data or environment are not published, because anyone can join this swarm and read them. " +
		"Use a private swarm (--swarm-key), or publish them anyway with --share-data.",
}

// verdictOn blames the neighbour only for what no honest node or seed would pass on.
func verdictOn(cause group.Cause) swarm.Verdict {
	switch cause {
	case malformed, oversized, badSignature, otherSwarm, falseTag:
		return swarm.Reject
	}
	return swarm.Ignore
}
