// Who taught whom: an arrow runs from each author to each node that trained on its groups, as wide
// as they were many. A testnet stands in a ring, with any outside teachers. A single node stands
// in the middle of its peers.

import { byId, fill, html, svg } from "./dom.js";
import { count, plural } from "./format.js";
import { sum } from "./series.js";

const size = { width: 380, height: 290 };
const mostPeers = 12;

export function drawGraph(view) {
  const outside = outsiders(view);
  const peers = outside.slice(0, mostPeers);
  fill(byId("graph-note"), outside.length > mostPeers && `, from the first ${mostPeers} of ${count(outside.length)} peers`);
  const places = view.testnet ? ring([...view.all, ...peers]) : star(view.all[0], peers);
  if (places.length === 1) return fill(byId("graph"), html("p", { class: "empty" }, "No peer has been found yet"));
  const placeOf = new Map(places.map((place) => [place.id, place]));
  const lessons = view.all.flatMap((node) =>
    node.peers
      .filter((peer) => placeOf.has(peer.id) && peer.id !== node.id)
      .map((peer) => ({ from: placeOf.get(peer.id), to: placeOf.get(node.id), groups: peer.groups })),
  );
  const most = Math.max(1, ...lessons.map((lesson) => lesson.groups));
  const widest = Math.min(7, Math.max(1.5, 120 / lessons.length));
  const drawn = lessons.map((lesson) => {
    if (!lesson.groups) return !view.testnet && link(lesson);
    const aside = view.chosen && lesson.to.id !== view.chosen.id;
    return arrow(lesson, 1 + (widest * lesson.groups) / most, aside, lessons.length <= 12);
  });
  const viewBox = [-size.width / 2, -size.height / 2, size.width, size.height].join(" ");
  const vertices = places.map((place) => vertex(place, view.score));
  fill(byId("graph"), svg("svg", { viewBox, role: "img", "aria-label": "Groups taught, as in the table below" }, drawn, vertices));
}

// outsiders lists the peers that run elsewhere, those that taught most first. A testnet shows only teachers.
function outsiders({ all, testnet, member }) {
  const peers = all.flatMap((node) => node.peers).filter(({ id, groups }) => !member(id).status && (groups > 0 || !testnet));
  const listed = [...Map.groupBy(peers, (peer) => peer.id)].map(([id, seen]) => ({
    ...member(id),
    groups: sum(seen.map((peer) => peer.groups)),
    note: seen.every((peer) => peer.link === "gone") ? "gone" : seen.map((peer) => peer.claims?.role).find((role) => ["seed", "teacher"].includes(role)),
  }));
  return listed.sort((a, b) => b.groups - a.groups);
}

function ring(members) {
  const turn = members.length % 2 ? 0 : -0.5; // an even number stands on a side, to use the width
  const reach = members.length === 4 ? 1.3 : 1; // a square's corners fall short of the frame
  return members.map((member, i) => {
    const angle = (2 * Math.PI * (i + turn)) / members.length;
    const radius = member.status ? Math.min(17, 220 / members.length) : 8;
    return { ...member, radius, x: 136 * reach * Math.sin(angle), y: -108 * reach * Math.cos(angle) };
  });
}

// Peers stand in order of ID, so that they do not change places as their counts do.
function star(node, peers) {
  peers.sort((a, b) => a.id.localeCompare(b.id));
  if (peers.length === 1) return ring([peers[0], node]);
  return [{ ...node, x: 0, y: 0, radius: 17 }, ...ring(peers)];
}

// vertex draws a member, and on its outer side its score, or its name if it runs elsewhere.
function vertex({ x, y, radius, colour, mark, name, id, status, note }, score) {
  const label = status ? mark && radius > 12 && score.tick(score.now(status)) : `${name}${note ? `, ${note}` : ""}`;
  const outward = Math.atan2(y, x);
  const beside = status
    ? { x: (radius + 18) * Math.cos(outward), y: (radius + 12) * Math.sin(outward) }
    : { y: (y < -1 ? -1 : 1) * (radius + 11) }; // a name is too wide to stand at the side
  return svg(
    "g",
    { class: `vertex ${colour} ${note === "gone" ? "gone" : ""}`, transform: `translate(${x} ${y})` },
    svg("title", {}, id),
    svg("circle", { r: radius }),
    svg("text", { class: "mark" }, status && (mark || "you")),
    svg("text", { class: "label", ...beside }, label),
  );
}

const link = ({ from, to }) => svg("line", { class: "link", x1: from.x, y1: from.y, x2: to.x, y2: to.y });

// arrow draws a ribbon that widens from the teacher to its head. It bows to one side, which leaves
// room for the arrow that comes back.
function arrow({ from, to, groups }, width, aside, counted) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const angle = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
  // In the arrow's own frame the teacher is at the origin and the learner on the x axis.
  const bow = (x) => (-0.36 * x * (length - x)) / length - 2;
  const at = (x, offset) => `${x.toFixed(1)},${(bow(x) + offset).toFixed(1)}`;
  const [tail, tip] = [from.radius + 3, length - to.radius - 4];
  const neck = tip - 5 - 1.1 * width;
  const side = (sign) => Array.from({ length: 17 }, (_, i) => at(tail + ((neck - tail) * i) / 16, sign * (0.3 + (width * i) / 40)));
  const head = [at(neck, -2.5 - 0.6 * width), at(tip, 0), at(neck, 2.5 + 0.6 * width)];
  const counter = 0.38 * length;
  return svg(
    "g",
    { class: `arrow ${from.colour} ${aside ? "aside" : ""}`, transform: `translate(${from.x} ${from.y}) rotate(${angle})` },
    svg("title", {}, `${from.name} taught ${to.name.toLowerCase()} ${plural(groups, "group")}`),
    svg("polygon", { points: [...side(-1), ...head, ...side(1).reverse()].join(" ") }),
    counted && svg("text", { transform: `translate(${counter} ${bow(counter)}) rotate(${-angle})` }, count(groups)),
  );
}
