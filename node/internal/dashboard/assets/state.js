// What the nodes are doing, and the buttons that change it.

import { notRunning } from "./api.js";
import { byId, fill } from "./dom.js";

// A rest shorter than this, in seconds, is part of training: the rounds on either side are seen to go on.
const longRest = 10;

// stateOf names a node's state. Generating, updating and short rests alternate too fast to read, so all are "training".
export function stateOf({ status: { phase, finished, teaching }, lost, minRoundTime }) {
  if (lost) return lost === notRunning ? "not running" : "unknown";
  if (finished) return "finished";
  if (teaching) return phase === "resting" ? "nothing more to ask" : phase;
  return ["generating", "updating"].includes(phase) || (phase === "resting" && minRoundTime < longRest) ? "training" : phase;
}

export const hasEnded = (node) => node.status.phase === "stopped" || Boolean(node.lost);
export const isPaused = (node) => node.status.phase === "paused" && !node.lost;
export const isRunning = (node) => !hasEnded(node) && !isPaused(node);

export function drawState(view, trouble) {
  const nodes = view?.shown ?? [];
  // A process that has gone after its run ended is no trouble.
  const lost = trouble && (!view || view.all.some((node) => node.lost));
  const text = lost ? trouble : describe(nodes);
  byId("state").className = lost ? "lost" : nodes.some(isRunning) ? "live" : "idle";
  fill(byId("state"), text[0].toUpperCase() + text.slice(1));

  const [pause, resume] = [byId("pause"), byId("resume")];
  const focused = [pause, resume].find((button) => button === document.activeElement);
  pause.hidden = Boolean(trouble) || !nodes.some((node) => node.status.model && isRunning(node));
  resume.hidden = Boolean(trouble) || !nodes.some(isPaused);
  if (focused?.hidden) (focused === pause ? resume : pause).focus();
}

// describe gives the nodes' one state, or counts each: "1 paused, 3 finished". Those that run count as one.
function describe(nodes) {
  const running = nodes.filter(isRunning).map(stateOf);
  const busy = running.includes("training") ? "training" : running[0];
  const states = [...running.map(() => busy), ...nodes.filter(isPaused).map(stateOf), ...nodes.filter(hasEnded).map(stateOf)];
  const kinds = [...new Set(states)];
  return kinds.length === 1 ? kinds[0] : kinds.map((kind) => `${states.filter((s) => s === kind).length} ${kind}`).join(", ");
}
