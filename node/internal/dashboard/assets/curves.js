// The charts: held-out accuracy, each task, supervised loss, reward, speed, memory and traffic.

import "./chart.js";
import { byId, fill, html } from "./dom.js";
import * as format from "./format.js";
import { accuracy, afterSteps } from "./score.js";
import { average, curve, meanOfAll, roundTime, smooth } from "./series.js";

export function drawCurves({ shown, score }) {
  const weight = shown.length > 1 ? "thin" : "filled";
  const lines = (read, style = "") =>
    shown.map((node) => ({ name: node.name, style: `${node.colour} ${weight} ${style}`, points: read(node) }));
  const byRound = (read) => lines((node) => smooth(curve(node.rounds, read)));

  const heldOut = lines((node) => curve(node.evaluations, score.of), "measured");
  if (shown.length > 1) heldOut.push({ name: "Mean", style: "bold filled", points: average(heldOut.map((line) => line.points)) });
  const start = meanOfAll(shown.map((node) => score.before(node.status)));
  const range = Number.isNaN(start) ? [0] : [start, start > 0.95 ? start - 0.05 : start + 0.05];
  const baselines = [
    { name: "starting model", value: start },
    { name: "after the supervised steps", value: afterSteps(shown, score) },
  ].filter(({ value }) => Number.isFinite(value));
  fill(byId("score"), score.name);
  byId("heldout").show({ format: score.format, tick: score.tick, lines: heldOut, baselines, range });

  byId("supervised").hidden = shown.every((node) => !node.steps.length);
  const byStep = (points) => points.map(({ step, loss }) => [step, loss]);
  const heldOutLoss = shown.map((node) => ({ name: "Held-out", style: "bold measured", points: byStep(node.heldOutLosses) }));
  byId("loss").show({ format: format.decimal, unit: "Step", lines: [...lines((node) => byStep(node.steps)), ...heldOutLoss] });

  const reward = byRound((r) => (r.groups_local ? r.reward : NaN));
  byId("reward").show({ format: format.decimal, lines: reward, empty: "No completions of its own yet" });
  byId("speed").show({ format: format.compact, lines: lines((node) => speed(node.rounds)) });
  byId("memory").show({ format: format.bytes, lines: lines((node) => curve(node.rounds, (r) => r.peak_memory_bytes)) });
  byId("traffic").show({ format: format.bytes, lines: byRound(trafficRate) });
  drawTasks(shown, score);
}

// Tokens and time are smoothed apart, or a few quick rounds would pass for a quick stretch.
function speed(rounds) {
  const timed = rounds.filter((round) => round.step_time > 0);
  const seconds = smooth(curve(timed, roundTime));
  return smooth(curve(timed, (round) => round.generated_tokens)).map(([x, tokens], i) => [x, tokens / seconds[i][1]]);
}

// The totals begin again at each restart, which leaves a gap.
function trafficRate(round, previous) {
  if (!previous) return NaN;
  const moved = round.bytes_in + round.bytes_out - previous.bytes_in - previous.bytes_out;
  return moved < 0 ? NaN : (1000 * moved) / (Date.parse(round.time) - Date.parse(previous.time));
}

// Panels are kept between draws, so that a chart keeps its pointer.
const panels = new Map();

function drawTasks(nodes, score) {
  const named = nodes.flatMap((node) => [node.evaluations.at(-1)?.tasks, ...node.rounds.map((r) => r.reward_by_task)]);
  const tasks = [...new Set(named.flatMap((byTask) => Object.keys(byTask ?? {})))].sort();
  for (const task of tasks) {
    if (!panels.has(task)) panels.set(task, html("figure", {}, html("figcaption", {}), html("line-chart", {})));
  }
  const wanted = tasks.map((task) => panels.get(task));
  const container = byId("tasks");
  if (wanted.length !== container.children.length || wanted.some((panel, i) => panel !== container.children[i])) {
    container.replaceChildren(...wanted);
  }
  for (const task of tasks) drawTask(task, nodes, score);
}

function drawTask(task, nodes, score) {
  const [caption, chart] = panels.get(task).children;
  const heldOut = average(nodes.map((node) => curve(node.evaluations, (e) => e.tasks?.[task])));
  const reward = average(nodes.map((node) => smooth(curve(node.rounds, (r) => r.reward_by_task?.[task]))));
  const [before, now] = [heldOut.at(0)?.[1], heldOut.at(-1)?.[1]];
  const from = heldOut.length > 1 && `${format.wholePercent(before)} → `;
  fill(caption, html("b", { title: task, dir: "auto" }, task), html("span", {}, from, html("b", {}, format.wholePercent(now))));
  chart.show({
    // Both lines share an axis, and a reward on a scale of its own is no percentage.
    ...(score === accuracy ? { format: format.percent, tick: format.wholePercent } : { format: format.decimal }),
    range: [0, 1],
    lines: [
      { name: "Reward", style: "faint", points: reward },
      { name: "Held-out", style: `${nodes.length > 1 ? "colour-0" : nodes[0].colour} filled measured`, points: heldOut },
    ],
  });
}
