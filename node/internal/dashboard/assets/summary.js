// The top of the page: what runs, how it is doing, and the choice of node.

import { byId, fill, html } from "./dom.js";
import * as format from "./format.js";
import { accuracy, afterSteps } from "./score.js";
import { mean, meanOfAll, roundTime, sum } from "./series.js";
import { hasEnded, isRunning, stateOf } from "./state.js";

export function drawSummary(view) {
  fill(byId("subject"), subject(view));
  fill(byId("warnings"), warnings(view));
  fill(byId("headline"), headline(view));
  fill(byId("caveats"), caveats(view).join(" "));
  fill(byId("figures"), figures(view));
  fill(byId("tabs"), view.testnet && tabs(view));
}

function subject({ all, shown, testnet }) {
  const distinct = (read) => [...new Set(shown.map((node) => read(node.status)))].join(", ");
  const { swarm, model, teaching } = shown[0].status;
  const place = testnet ? `Testnet of ${all.length} nodes` : swarm ? `Swarm ${swarm}` : "Training alone";
  const run = [distinct((s) => s.model), distinct((s) => `${s.device} in ${s.precision}`), `rule ${distinct((s) => s.rule)}`];
  const parts = teaching ? ["Teacher", swarm ? place : "No swarm", model] : model ? [place, ...run] : ["Seed", place];
  return parts.map((part, i) => [i > 0 && " · ", html("bdi", {}, part)]);
}

// warnings says each thing once, however many nodes it holds for. A collapse explains the rest, and comes first.
function warnings({ shown, testnet }) {
  const raised = shown.flatMap((node) => node.status.warnings.map((warning) => ({ ...warning, node })));
  raised.sort((a, b) => (b.code === "collapsed") - (a.code === "collapsed"));
  return [...Map.groupBy(raised, (warning) => warning.message)].map(([message, alike]) => {
    const who = `Node${alike.length > 1 ? "s" : ""} ${alike.map(({ node }) => node.mark).join(", ")}`;
    return html("li", {}, html("b", {}, testnet ? who : "Warning"), message);
  });
}

// headline gives the same means as the table that ends a run in the terminal.
function headline({ shown, score }) {
  const before = meanOfAll(shown.map((node) => score.before(node.status)));
  const now = meanOfAll(shown.map((node) => score.now(node.status)));
  const name = `${shown.length > 1 || score !== accuracy ? "mean " : ""}held-out ${score.name}`;
  if (Number.isNaN(now)) return html("p", { class: "caption" }, unmeasured(shown, score));
  const compared = shown.some((node) => node.evaluations.length > 1) && !Number.isNaN(before);
  const margin = mean(shown.map((node) => node.status.heldout_margin));
  const clear = !(Math.abs(now - before) <= margin); // or no margin is known
  const trend = !clear || now === before ? "" : now > before ? "gain" : "loss";
  const untrained = shown.every((node) => node.evaluations.length <= 1);
  return [
    html("p", { class: "number" }, score.format(now)),
    html(
      "p",
      { class: "caption" },
      compared && html("b", { class: trend }, signed(now - before, score), !clear && html("small", {}, " within the margin")),
      untrained && html("b", {}, "The starting model"),
      html("span", {}, compared ? `${name}, from ${score.format(before)}` : name),
      html("small", {}, schedule(shown)),
    ),
  ];
}

const signed = (gain, score) => (gain < 0 ? "" : "+") + score.gain(gain);

// caveats says how sure the headline is, and how much of its gain the rounds made, as the terminal does.
function caveats({ shown, score }) {
  const [{ status }] = shown;
  const over = (read) => meanOfAll(shown.map(read));
  const [before, now] = [over((node) => score.before(node.status)), over((node) => score.now(node.status))];
  if (Number.isNaN(now)) return [];
  const asked = status.heldout_questions ? format.plural(status.heldout_questions, "held-out question") : "held-out questions";
  const supervised = afterSteps(shown, score);
  const lenient = [0, -1].map((i) => over((node) => node.evaluations.at(i)?.lenient));
  const lenientDiffers = score === accuracy && lenient.every(Number.isFinite) && `${lenient.map(format.percent)}` !== `${[before, now].map(format.percent)}`;
  return [
    status.heldout_margin > 0 && `These are greedy answers to ${asked}, so each figure is within about ${score.gain(status.heldout_margin)} (95%).`,
    Number.isFinite(supervised) &&
      (status.round > 0 ? `After the supervised steps: ${score.format(supervised)}, so the rounds gained ${signed(now - supervised, score)}.` : "The supervised steps made the whole change."),
    lenientDiffers && `Counting right answers in any format: ${lenient.map(format.percent).join(" to ")}.`,
  ].filter(Boolean);
}

// unmeasured says why there is no score.
function unmeasured(nodes, score) {
  const lacking = nodes.filter((node) => !Number.isFinite(score.now(node.status)));
  const measuring = lacking.find((node) => !node.lost && ["starting", "evaluating"].includes(node.status.phase));
  const impossible = lacking.some((node) => node.status.warnings.some((warning) => warning.code === "no-heldout"));
  if (impossible) return [html("b", {}, "No held-out score"), "The warning above says why"];
  const losses = lacking[0]?.heldOutLosses.map(({ loss }) => format.decimal(loss)) ?? [];
  if (losses.length) return [html("b", {}, `Held-out loss ${losses.at(-1)}`), `from ${losses[0]}; no verifier can judge these replies`];
  if (!measuring) return html("b", {}, "Not measured yet");
  return html("b", {}, `Measuring the ${measuring.status.round ? "" : "starting "}model…`);
}

// schedule says when the score was measured, and when it will be next.
function schedule(nodes) {
  const last = nodes.map((node) => node.evaluations.at(-1)?.round ?? 0);
  const next = nodes.filter((node) => !hasEnded(node)).map(({ status: { round, phase, settings }, evaluations }) => {
    const measuring = phase === "evaluating" && evaluations.at(-1)?.round !== round;
    const due = (Math.floor(round / settings?.eval_every) + 1) * settings?.eval_every;
    return measuring ? round : Math.min(due, settings?.rounds ?? Infinity);
  });
  const soonest = Math.min(...next);
  const [low, high] = [Math.min(...last), Math.max(...last)].map(format.count);
  const measured = `measured at ${low === high ? `round ${low}` : `rounds ${low} to ${high}`}`;
  return Number.isFinite(soonest) ? `${measured}, next at ${format.count(soonest)}` : measured;
}

function figures({ shown, score }) {
  const statuses = shown.map((node) => node.status);
  const total = (field) => sum(statuses.map((s) => s[field]));
  const figure = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
  const traffic = figure("Traffic this run", format.bytes(total("bytes_in") + total("bytes_out")));
  const { teaching } = statuses[0];
  if (teaching) {
    const labels = { questions: "Questions asked this run", solved: "Solved", requests: "Requests", cut_off: "Cut off", failed: "Failed" };
    return Object.entries(labels).map(([field, label]) => figure(label, format.count(teaching[field])));
  }
  if (!statuses[0].model) return [figure("Peers", shown[0].lost ? "–" : format.count(total("peers"))), traffic];
  return [
    score !== accuracy && statuses.every((s) => accuracy.now(s) !== null) && figure("Fully right", format.percent(meanOfAll(statuses.map(accuracy.now)))),
    figure(shown.length > 1 ? "Rounds each" : "Rounds", format.count(mean(statuses.map((s) => s.round)))),
    figure("A round takes", format.duration(mean(shown.map((node) => roundTime(node.rounds.at(-1)))))),
    figure("Tokens", format.compact(sum(shown.map((node) => (node.last ?? node.rounds.at(-1))?.num_tokens ?? 0)))),
    statuses[0].swarm && traffic,
  ];
}

function tabs({ all, chosen }) {
  const tab = (id, style, ...label) =>
    html("button", { type: "button", class: style, "data-choice": id, "aria-pressed": id === (chosen?.id ?? "") }, label);
  const differ = new Set(all.map((node) => isRunning(node) || stateOf(node))).size > 1;
  const note = (node) => differ && !isRunning(node) && html("small", {}, stateOf(node));
  const named = (node) => tab(node.id, node.colour, html("i", { class: "dot" }), node.name, note(node));
  return [tab("", "", "All nodes"), all.map(named)];
}
