// The table of a testnet's nodes, or of one node's peers.

import { byId, fill, html } from "./dom.js";
import * as format from "./format.js";
import { sum } from "./series.js";
import { peersOf } from "./view.js";

export function drawMembers(view) {
  const [title, note, body] = view.shown.length > 1 ? nodeTable(view) : peerTable(view);
  fill(byId("members-title"), title, " ", html("small", {}, note));
  fill(byId("members"), body);
}

export const badge = (member) => html("span", { class: `badge ${member.colour}`, title: member.id }, html("i", { class: "dot" }), member.name);

function nodeTable({ all }) {
  const taught = (id) => sum(all.flatMap((node) => node.teachers.filter((t) => t.id === id).map((t) => t.groups)));
  const rows = all.map((node) => {
    const s = node.status;
    return [
      badge(node),
      s.model,
      format.count(s.round),
      format.percent(s.heldout_before),
      html("b", {}, format.percent(s.heldout_now)),
      ...[s.peers, s.groups_received, s.groups_trained_foreign, taught(node.id)].map(format.count),
    ];
  });
  return ["Nodes", "", table(["Node", "Model", "Round", "At the start", "Now", "Peers", "Received", "Trained on", "Taught"], rows)];
}

function peerTable({ shown: [node], member }) {
  const s = node.status;
  const dropped = Object.entries(s.groups_dropped ?? {}).filter(([, n]) => n > 0);
  const note = [
    `${format.count(s.peers)} connected`,
    `${format.plural(s.groups_received, "group")} received`,
    ...dropped.map(([reason, n]) => `${format.count(n)} dropped as ${reason.replaceAll("_", " ")}`),
  ].join(" · ");
  const rows = peersOf(node).map((peer) => [
    badge(member(peer.id)),
    peer.model || "–",
    peer.connected ? "direct" : "through others",
    format.count(peer.groups),
  ]);
  const invitation = s.addresses.length > 0 && html("p", { class: "address" }, "Address to join: ", html("code", {}, s.addresses[0]));
  return ["Peers", note, [rows.length > 0 && table(["Peer", "Model, as it says", "Link", "Groups trained on"], rows), invitation]];
}

function table(headings, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, html("thead", {}, row("th", headings)), html("tbody", {}, rows.map((cells) => row("td", cells))));
}
