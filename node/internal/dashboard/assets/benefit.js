// What the swarm does for a node, and what the node does for the swarm: a sentence, and the figures behind it.

import { byId, fill, html } from "./dom.js";
import { count, plural, share } from "./format.js";
import { mean, sum } from "./series.js";

export function drawBenefit({ shown }) {
  const statuses = shown.map((node) => node.status);
  fill(byId("benefit"), shown.length > 1 ? ofTestnet(statuses) : ofNode(shown[0]));
  fill(byId("balance"), balance(statuses));
}

function ofTestnet(statuses) {
  const fromPeers = mean(statuses.map((s) => s.peers_share));
  return fromPeers > 0 ? `On average, each node got ${share(fromPeers)} of its training from the others.` : "No node has learnt from another yet.";
}

function ofNode(node) {
  const { role, peers, peers_share: fromPeers, library } = node.status;
  const connected = !node.lost && peers > 0;
  if (role === "seed") {
    const keeps = library.questions > 0 ? `keeps the solutions to ${plural(library.questions, "question")} for newcomers` : "passes their groups on";
    return `This node is a seed, which trains nothing: it introduces members, and ${keeps}.`;
  }
  if (role === "teacher") return "This node is a teacher, which trains nothing: it solves the questions that the swarm lacks, for the others to learn from.";
  if (fromPeers > 0) {
    const supplied = `Peers have supplied ${share(fromPeers)} of this node's training`;
    const solved = library.from_peers > 0 ? ` and ${plural(library.from_peers, "solution")} for its library` : "";
    return `${supplied}${solved}${connected ? "" : ", but none is connected now"}.`;
  }
  if (!connected) return "No peer is connected, so the swarm is doing nothing for this node.";
  return `This node is connected to ${plural(peers, "peer")}, but has not yet trained on anything of theirs.`;
}

function balance(statuses) {
  const [{ role }] = statuses;
  const several = statuses.length > 1;
  const figure = (label, value, meaning) => html("div", {}, html("dt", {}, label), html("dd", {}, value), html("dd", { class: "meaning" }, meaning));
  const solved = Math.max(...statuses.map((s) => s.library.questions));
  const given = sum(statuses.map((s) => s.given));
  return [
    solved > 0 && figure("Solved by the swarm", count(solved), `questions with a checked solution in ${several ? "the fullest" : "this node's"} library`),
    solved > 0 && !several && role !== "seed" &&
      figure("Solved first here", count(statuses[0].library.solved_first), "of those, before a peer's solution arrived"),
    role === "trainer" && figure("Training from peers", share(mean(statuses.map((s) => s.peers_share))), "of the groups and solutions that rounds learnt from"),
    role !== "seed" && figure("Given to peers", count(given), `times that a peer fetched ${several ? "a node's" : "this node's"} own answers, in all its runs`),
  ];
}
