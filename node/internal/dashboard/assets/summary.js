// The top of the page: what runs, how it is doing, and the choice of node.

import { byId, fill, html } from "./dom.js";
import * as format from "./format.js";
import { mean, sum } from "./series.js";

export const isPaused = (view) => view.shown.every((node) => node.status.phase === "paused");

export function drawSummary(view) {
  const statuses = view.shown.map((node) => node.status);
  fill(byId("subject"), subject(view));
  fill(byId("warnings"), view.shown.map((node) => warnings(node, view)));
  fill(byId("headline"), headline(statuses));
  fill(byId("figures"), figures(view, statuses));
  fill(byId("tabs"), view.testnet && tabs(view));
  fill(byId("pause"), isPaused(view) ? "Resume" : "Pause");
  byId("pause").hidden = statuses.every((s) => !s.model || s.phase === "stopped");
  drawState(...state(statuses));
}

export function drawState(kind, text) {
  byId("state").className = kind;
  fill(byId("state"), text);
}

// Generating and updating alternate too fast to read, so both are "training".
function state(statuses) {
  const phases = statuses.map(({ phase }) => (["generating", "updating"].includes(phase) ? "training" : phase));
  const phase = phases.includes("training") ? "training" : (phases.find((p) => p !== "stopped") ?? "stopped");
  return [["paused", "stopped"].includes(phase) ? "idle" : "live", phase[0].toUpperCase() + phase.slice(1)];
}

function subject({ all, shown, testnet }) {
  const distinct = (read) => [...new Set(shown.map((node) => read(node.status)))].join(", ");
  const { swarm, model } = shown[0].status;
  const place = testnet ? `Testnet of ${all.length} nodes` : swarm ? `Swarm ${swarm}` : "Training alone";
  if (!model) return `Seed · ${place}`;
  return [place, distinct((s) => s.model), distinct((s) => `${s.device} in ${s.precision}`), `rule ${distinct((s) => s.rule)}`].join(" · ");
}

const warnings = (node, view) =>
  node.status.warnings.map((warning) => html("li", {}, html("b", {}, view.testnet ? node.name : "Warning"), warning.message));

function headline(statuses) {
  const before = mean(statuses.map((s) => s.heldout_before));
  const now = mean(statuses.map((s) => s.heldout_now));
  const caption = statuses.length > 1 ? "mean held-out accuracy" : "held-out accuracy";
  if (Number.isNaN(now)) return html("p", { class: "caption" }, "Measuring the starting model…");
  return [
    html("p", { class: "number" }, format.percent(now)),
    html(
      "p",
      { class: "caption" },
      html("b", { class: now > before ? "gain" : "" }, `${format.points(now - before)} points`),
      html("span", {}, `${caption}, from ${format.percent(before)}`),
    ),
  ];
}

function figures(view, statuses) {
  const total = (field) => sum(statuses.map((s) => s[field]));
  const figure = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
  const traffic = figure("Traffic", format.bytes(total("bytes_in") + total("bytes_out")));
  if (!statuses[0].model) return [figure("Peers", format.count(total("peers"))), traffic];
  return [
    figure(statuses.length > 1 ? "Rounds each" : "Rounds", format.count(mean(statuses.map((s) => s.round)))),
    figure("A round takes", format.duration(mean(view.shown.map((node) => node.rounds.at(-1)?.step_time)))),
    figure("Tokens", format.compact(sum(view.shown.map((node) => (node.last ?? node.rounds.at(-1))?.num_tokens ?? 0)))),
    statuses[0].swarm && [figure("Groups from peers", format.count(total("groups_trained_foreign"))), traffic],
  ];
}

function tabs({ all, chosen }) {
  const tab = (id, style, ...label) =>
    html("button", { type: "button", class: style, "data-choice": id, "aria-pressed": id === (chosen?.id ?? "") }, label);
  return [tab("", "", "All nodes"), all.map((node) => tab(node.id, node.colour, html("i", { class: "dot" }), node.name))];
}
