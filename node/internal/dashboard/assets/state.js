// What the nodes are doing, and the buttons that change it.

import { byId, fill } from "./dom.js";

// stateOf names a node's state. Generating and updating alternate too fast to read, so both are "training".
export function stateOf({ status: { phase, round, settings } }) {
  if (phase === "stopped" && (round >= settings?.rounds || settings?.supervised_only)) return "finished";
  return ["generating", "updating"].includes(phase) ? "training" : phase;
}

export const hasEnded = (node) => node.status.phase === "stopped";
export const isPaused = (node) => node.status.phase === "paused";
export const isRunning = (node) => !hasEnded(node) && !isPaused(node);

export function drawState(view, trouble) {
  const nodes = view?.shown ?? [];
  // A process that has gone after its run ended is no trouble.
  const lost = trouble && !(view && view.all.every(hasEnded));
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
