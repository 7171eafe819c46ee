// The reader of recent groups. It follows the newest until the user picks one, and then holds still.

import { byId, fill, html, onChoice } from "./dom.js";
import { count, decimal } from "./format.js";
import { badge } from "./members.js";

const mostGroups = 40;

let latest = { groups: [] };
let held = null; // what was on show when the user picked, and the pick

onChoice(byId("groups"), (index) => {
  held = { ...(held ?? latest), open: Number(index) };
  draw();
});

byId("follow").addEventListener("click", () => {
  held = null;
  draw();
});

export function drawGroups(view) {
  if (latest.view?.chosen?.id !== view.chosen?.id) held = null;
  else if (latest.groups.length && byId("groups").parentElement.matches(":hover")) return;
  // Each node's list is newest first. Deal from them in turn.
  const ranked = view.shown.flatMap((node) => node.groups.map((group, rank) => ({ ...group, rank, node })));
  const groups = ranked.sort((a, b) => a.rank - b.rank).slice(0, mostGroups);
  // A group whose rewards differ is one that teaches something.
  const open = Math.max(0, groups.findIndex((group) => new Set(completionsOf(group).map((c) => c.reward)).size > 1));
  latest = { view, groups, open };
  draw();
}

const completionsOf = (group) => group.completions ?? [];
const verdict = (completion) => (completion.reward > 0 ? "right" : "wrong");

function draw() {
  const { view, groups, open } = held ?? latest;
  byId("follow").hidden = !held;
  fill(byId("groups"), groups.map((group, i) => entry(group, view, i, i === open)));
  fill(byId("group"), groups.length ? detail(groups[open], view) : html("p", { class: "empty" }, "No groups yet"));
}

function entry(group, view, index, open) {
  const marks = completionsOf(group).slice(0, 16).map((completion) => html("i", { class: verdict(completion) }));
  return html(
    "li",
    {},
    html(
      "button",
      { type: "button", class: view.member(group.author).colour, "data-choice": index, "aria-pressed": open },
      html("i", { class: "dot" }),
      html("small", {}, group.task),
      html("span", { class: "question" }, group.question.slice(0, 200)),
      html("span", { class: "marks" }, marks),
    ),
  );
}

function detail(group, view) {
  const completion = (c) =>
    html(
      "li",
      { class: verdict(c) },
      html("b", { title: "Reward" }, decimal(c.reward)),
      html("samp", {}, c.text),
      !c.ended && html("small", {}, "cut off"),
    );
  return [
    html(
      "p",
      { class: "byline" },
      badge(view.member(group.author)),
      group.foreign && ["→", badge(group.node)],
      html("span", {}, group.task),
      html("span", {}, `round ${count(group.round)}`),
    ),
    html("p", { class: "asked" }, group.question),
    group.answer && html("p", { class: "answer" }, "Answer ", html("samp", {}, group.answer)),
    html("ol", { class: "completions" }, completionsOf(group).map(completion)),
  ];
}
