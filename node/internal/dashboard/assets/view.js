// Turns the API's snapshots into the view that every section draws from.

import { shortID } from "./format.js";

const colours = 8;

// makeView returns:
//   all:     every node served here, each with a name and a colour
//   shown:   the chosen node alone, or all
//   member:  finds any ID's name and colour, whether it runs here or not
export function makeView(snapshots, chosenID) {
  const testnet = snapshots.length > 1;
  const all = snapshots.map((snapshot, i) => ({
    id: snapshot.status.id,
    name: testnet ? `Node ${i + 1}` : "This node",
    mark: testnet ? String(i + 1) : "",
    colour: `colour-${i % colours}`,
    status: snapshot.status,
    last: snapshot.last,
    rounds: snapshot.rounds ?? [],
    evaluations: snapshot.evaluations ?? [],
    neighbours: snapshot.neighbours ?? [],
    teachers: snapshot.teachers ?? [],
    groups: snapshot.groups ?? [],
  }));
  const chosen = all.find((node) => node.id === chosenID);
  const member = (id) => all.find((node) => node.id === id) ?? stranger(id);
  return { all, shown: chosen ? [chosen] : all, chosen, testnet, member };
}

// A stranger's colour comes from its ID, so it lasts, and is never the first node's.
function stranger(id) {
  const hash = [...id].reduce((total, letter) => total + letter.codePointAt(0), 0);
  return { id, name: shortID(id), mark: "", colour: `colour-${1 + (hash % (colours - 1))}` };
}

// peersOf lists a node's teachers, most groups first, and then its other neighbours.
export function peersOf(node) {
  const others = node.neighbours.filter((id) => !node.teachers.some((teacher) => teacher.id === id));
  return [...node.teachers, ...others.map((id) => ({ id, model: "", groups: 0 }))].map((peer) => ({
    ...peer,
    connected: node.neighbours.includes(peer.id),
  }));
}
