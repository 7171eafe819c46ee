// The score that the page leads with. It is held-out accuracy, unless rewards are not just 0 and 1: then it is
// the mean reward on the same questions, which is what picks the best checkpoint.

import * as format from "./format.js";
import { meanOfAll } from "./series.js";

export const accuracy = {
  name: "accuracy",
  before: (status) => status.heldout_before,
  now: (status) => status.heldout_now,
  supervised: (status) => status.heldout_supervised,
  of: (evaluation) => evaluation.accuracy,
  format: format.percent,
  tick: format.wholePercent,
  gain: format.points,
};

const reward = {
  name: "reward",
  before: (status) => status.heldout_reward_before,
  now: (status) => status.heldout_reward,
  supervised: (status) => status.heldout_reward_supervised,
  of: (evaluation) => evaluation.reward,
  format: format.decimal,
  tick: format.decimal,
  gain: format.decimal,
};

// afterSteps is the nodes' score after their supervised steps, or NaN if they took none.
export const afterSteps = (nodes, score) => meanOfAll(nodes.map((node) => score.supervised(node.status)));

export function scoreOf(nodes) {
  const differs = (evaluation) => evaluation.accuracy === null || Math.abs((evaluation.reward ?? evaluation.accuracy) - evaluation.accuracy) > 1e-9;
  return nodes.some((node) => node.evaluations.some(differs)) ? reward : accuracy;
}
