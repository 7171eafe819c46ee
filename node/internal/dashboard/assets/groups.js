// The reader of recent groups. It follows the newest until the user picks one, tabs in or selects
// some text, and then holds still until told to go on. It also waits while a mouse is over it.

import { byId, fill, html, onChoice } from "./dom.js";
import { count, reward } from "./format.js";
import { badge } from "./members.js";

const mostGroups = 40;
const reader = byId("reader");

let newest = { groups: [] };
let onShow = newest;
let held = false;
let hovered = false;

function hold(still) {
  held = still;
  byId("follow").hidden = !held;
}

onChoice(byId("groups"), (index) => {
  hold(true);
  draw({ ...onShow, open: Number(index) });
  byId("group").querySelector(".asked").scrollIntoView({ block: "nearest" }); // on a phone it is below the list
});

byId("follow").addEventListener("click", () => {
  hold(false);
  draw(newest);
});

reader.addEventListener("focusin", (event) => event.target.matches(":focus-visible") && hold(true));
document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  if (!selection.isCollapsed && reader.contains(selection.anchorNode)) hold(true);
});

// CSS's :hover would not do: on a phone it lasts from a tap to the next one elsewhere.
reader.addEventListener("pointerenter", (event) => (hovered = event.pointerType === "mouse"));
reader.addEventListener("pointerleave", () => (hovered = false));

export function drawGroups(view) {
  // Each node's list is newest first. Deal from them in turn.
  const ranked = view.shown.flatMap((node) => node.groups.map((group, rank) => ({ ...group, rank, node })));
  const groups = ranked.sort((a, b) => a.rank - b.rank).slice(0, mostGroups);
  // A group whose rewards differ is one that teaches something.
  const open = Math.max(0, groups.findIndex((group) => new Set(completionsOf(group).map((c) => c.reward)).size > 1));
  newest = { view, groups, open };
  const afresh = onShow.view?.chosen?.id !== view.chosen?.id || !onShow.groups.length;
  if (afresh) hold(false);
  if (afresh || !(held || hovered)) draw(newest);
}

export const openGroup = () => onShow.groups[onShow.open];

const completionsOf = (group) => group.completions ?? [];
const verdict = (completion) => (completion.reward >= 1 ? "right" : completion.reward > 0 ? "partial" : "wrong");

function draw(list) {
  const before = onShow.groups[onShow.open];
  const { view, groups, open } = (onShow = list);
  if (["author", "round", "question"].some((field) => before?.[field] !== groups[open]?.[field])) byId("group").scrollTop = 0;
  fill(byId("groups"), groups.map((group, i) => entry(group, view, i, i === open)));
  fill(byId("group"), groups.length ? detail(groups[open], view) : html("p", { class: "empty" }, "No groups yet"));
}

function entry(group, view, index, open) {
  const author = view.member(group.author);
  const marks = completionsOf(group).slice(0, 16).map((completion) => html("i", { class: verdict(completion) }));
  return html(
    "li",
    {},
    html(
      "button",
      { type: "button", class: author.colour, "data-choice": index, "aria-pressed": open },
      html("i", { class: "dot", title: author.name }, author.mark),
      html("small", { dir: "auto" }, group.task),
      html("span", { class: "question", dir: "auto" }, group.question.slice(0, 200)),
      html("span", { class: "marks" }, marks),
    ),
  );
}

const speakers = { assistant: "model", tool_call: "call", tool: "result", user: "reply" };

function episode(turns) {
  const said = (turn) => [
    html("dt", {}, speakers[turn.role]),
    html("dd", { class: turn.role }, html("samp", { dir: "auto" }, turn.content)),
  ];
  return html("dl", { class: "episode" }, turns.filter((turn) => turn.content).flatMap(said));
}

function detail(group, view) {
  const completion = (c) =>
    html(
      "li",
      { class: verdict(c) },
      html("b", { title: "Reward" }, reward(c.reward)),
      c.turns ? episode(c.turns) : html("samp", { dir: "auto" }, c.text),
      html("small", {}, verdict(c), !c.ended && html("em", {}, ", cut off")),
    );
  return [
    html(
      "p",
      { class: "byline" },
      badge(view.member(group.author)),
      group.foreign && ["→", badge(group.node)],
      html("bdi", {}, group.task),
      group.round > 0 && html("span", {}, `round ${count(group.round)}`), // a teacher has no rounds
    ),
    html("p", { class: "asked", dir: "auto" }, group.question),
    group.answer && html("p", { class: "answer" }, "Answer ", html("samp", { dir: "auto" }, group.answer)),
    html("ol", { class: "completions" }, completionsOf(group).map(completion)),
  ];
}
