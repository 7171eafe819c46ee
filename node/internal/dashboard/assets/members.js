// The table of a testnet's nodes, or of one node's peers, and how others join.

import { byId, fill, html } from "./dom.js";
import * as format from "./format.js";
import { sum } from "./series.js";
import { stateOf } from "./state.js";

export function drawMembers(view) {
  const [title, note, body] = view.shown.length > 1 ? nodeTable(view) : peerTable(view);
  fill(byId("members-title"), title, " ", html("small", {}, note));
  fill(byId("members"), body);
  const { invite, addresses } = view.shown[0].status;
  const address = view.shown.length === 1 && (invite ?? addresses[0]);
  byId("join").hidden = !address;
  fill(byId("join-label"), invite ? "Invitation, for starling node --join" : "Address to join");
  fill(byId("address"), address);
}

byId("copy").hidden = !navigator.clipboard; // over plain HTTP, from another machine
byId("copy").addEventListener("click", async () => {
  await navigator.clipboard.writeText(byId("address").textContent);
  fill(byId("copy"), "Copied");
  setTimeout(() => fill(byId("copy"), "Copy"), 1500);
});

export const badge = (member) =>
  html("span", { class: `badge ${member.colour}`, title: member.id }, html("i", { class: "dot" }), member.name);

function nodeTable({ all, score }) {
  const counted = (field) => (node) => format.count(node.status[field]);
  const columns = [
    ["Node", badge],
    ["Model", (node) => html("bdi", {}, node.status.model), "words"],
    ["State", stateOf, "words"],
    ["Round", counted("round")],
    ["At the start", (node) => score.format(score.before(node.status))],
    ["Now", (node) => html("b", {}, score.format(score.now(node.status)))],
    ["Peers", (node) => (node.lost ? "–" : format.count(node.status.peers))],
    ["Groups trained on", counted("groups_trained_foreign")],
    ["Training from peers", (node) => format.share(node.status.peers_share)],
    ["Solved first", (node) => format.count(node.status.library.solved_first)],
    ["Given to peers", counted("given")],
  ];
  return ["Nodes", "", table(columns, all)];
}

const links = { direct: "direct", relayed: "through others", gone: "gone" };

function peerTable({ shown: [{ status, peers, lost }], member }) {
  // Causes that begin with "own_" are about this node's groups, not its peers'.
  const unused = Object.entries(status.groups_dropped ?? {}).filter(([cause, n]) => n > 0 && !cause.startsWith("own_"));
  const causes = unused.map(([cause, n]) => `${format.count(n)} ${cause.replaceAll("_", " ")}`);
  const note = [
    !lost && `${format.count(status.peers)} connected · `,
    `${format.plural(status.groups_received, "group")} received from them`,
    causes.length > 0 && ` · of theirs, this run passed over: ${causes.join(", ")}`,
  ];
  // A node remembers only so many authors, and the first release remembered none.
  const forgotten = status.groups_trained_foreign - sum(peers.map((peer) => peer.groups));
  const rows = [...peers, ...(forgotten > 0 ? [{ groups: forgotten }] : [])];
  const said = (text) => html("bdi", {}, text || "–");
  const columns = [
    ["Peer", (peer) => (peer.link ? [badge(member(peer.id)), role(peer)] : "Earlier peers")],
    ["Link", (peer) => html("span", { class: peer.link ?? "" }, (!lost && links[peer.link]) || "–"), "words"],
    ["Model, as it claims", (peer) => said(peer.model), "words"],
    ["Its questions", (peer) => said(peer.questions?.join(", ")), "words wide"],
    ["Accuracy, as it claims", (peer) => format.percent(peer.claims?.accuracy)],
    ["Groups trained on", use, "words wide"],
  ];
  return ["Peers", note, rows.length > 0 && table(status.role === "trainer" ? columns : columns.slice(0, -1), rows)];
}

// role labels the members that do not train.
const role = ({ claims }) => ["seed", "teacher"].includes(claims?.role) && html("span", { class: "role" }, claims.role);

// use says how many of a peer's groups were trained on, in whose words, and on which tasks.
function use({ groups, canonical, tasks }) {
  if (!groups || !tasks) return format.count(groups);
  const ways = [[groups - canonical, "in its own words"], [canonical, "as canonical solutions"]].filter(([n]) => n > 0);
  const byTask = Object.entries(tasks).map(([task, n], i) => [i > 0 && ", ", html("bdi", {}, task), ` ${format.count(n)}`]);
  return [ways.map(([n, way], i) => [i > 0 && ", ", html("b", {}, format.count(n)), ` ${way}`]), html("small", {}, byTask)];
}

// table takes columns of [heading, cell(row), class]. Each cell repeats its heading, for a phone to show.
function table(columns, rows) {
  const cells = (row) => columns.map(([heading, cell, style = ""]) => html("td", { class: style, "data-label": heading }, cell(row)));
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, columns.map(([heading, , style = ""]) => html("th", { class: style }, heading)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, cells(row)))),
  );
}
