// Turns the API's snapshots into the view that every section draws from.

import { colourOf } from "./colours.js";
import { shortID } from "./format.js";
import { scoreOf } from "./score.js";

// makeView returns:
//   all:     every node served here, each with a name and a colour
//   shown:   the chosen node alone, or all
//   member:  finds any ID's name and colour, whether it runs here or not
//   score:   how progress is measured
// With trouble, the snapshots are old: their totals hold, but what a node was doing, and with whom, does not.
export function makeView(snapshots, chosenID, trouble) {
  const testnet = snapshots.length > 1;
  const all = snapshots.map((snapshot, i) => ({
    id: snapshot.status.id,
    name: testnet ? `Node ${i + 1}` : "This node",
    mark: testnet ? String(i + 1) : "",
    colour: colourOf(snapshot.status.id),
    status: snapshot.status,
    lost: snapshot.status.phase !== "stopped" && trouble,
    minRoundTime: snapshot.min_round_seconds ?? 0,
    last: snapshot.last,
    rounds: snapshot.rounds ?? [],
    steps: snapshot.supervised_steps ?? [],
    heldOutLosses: snapshot.heldout_losses ?? [],
    evaluations: snapshot.evaluations ?? [],
    peers: snapshot.status.members ?? [],
    groups: snapshot.groups ?? [],
  }));
  const chosen = all.find((node) => node.id === chosenID);
  const member = (id) => all.find((node) => node.id === id) ?? { id, name: shortID(id), mark: "", colour: colourOf(id) };
  return { all, shown: chosen ? [chosen] : all, chosen, testnet, member, score: scoreOf(all) };
}
