// <line-chart> draws curves over rounds at the size that CSS gives it, and reads out the
// points nearest to the pointer.

import { fill, html, svg } from "./dom.js";
import { compact, count } from "./format.js";
import { latestAt, ticks } from "./series.js";

const margin = { top: 10, right: 10, bottom: 22 };
const mostRows = 13; // of a readout

class LineChart extends HTMLElement {
  #plot = { lines: [] };
  #pointer = null;

  constructor() {
    super();
    new ResizeObserver(() => this.#draw()).observe(this);
    for (const type of ["pointermove", "pointerdown"]) {
      this.addEventListener(type, (event) => this.#point(event.clientX - this.getBoundingClientRect().left));
    }
    // A finger leaves as it lifts, so its readout stays until it comes down elsewhere.
    this.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.#point(null));
    this.addEventListener("pointercancel", () => this.#point(null));
    document.addEventListener("pointerdown", (event) => this.contains(event.target) || this.#point(null));
  }

  // show takes:
  //   lines:  [{name, points, style}], where style is a list of CSS classes, and "measured" marks each point
  //   format: writes a value; tick writes one on the axis
  //   range:  values that the axis must include
  //   baselines: [{name, value}] to mark with dashed lines. The shaded area starts from the last
  //   unit:   what the other axis counts, if not rounds
  show(plot) {
    this.#plot = { range: [0], baselines: [], tick: plot.format, ...plot, lines: plot.lines.filter((line) => line.points.length) };
    this.#draw();
  }

  #point(x) {
    if (x === this.#pointer) return;
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const plot = this.#plot;
    if (!plot.lines.length) return fill(this, html("p", { class: "empty" }, plot.empty ?? "Nothing measured yet"));
    const frame = measure(plot, this.clientWidth, this.clientHeight);
    const round = this.#pointer === null ? null : nearest(plot.lines, frame.roundAt(this.#pointer));
    const latest = plot.lines.map((line) => `${line.name} ${plot.format(line.points.at(-1)[1])}`).join(", ");
    fill(
      this,
      svg(
        "svg",
        { width: frame.width, height: frame.height, role: "img", "aria-label": latest },
        axes(plot, frame),
        plot.lines.map((line) => trace(line, frame, round, plot.baselines.at(-1)?.value)),
      ),
      round !== null && readout(plot, frame, round),
    );
  }
}

// measure chooses the ticks, and maps rounds and values to pixels.
function measure(plot, width, height) {
  const points = plot.lines.flatMap((line) => line.points);
  const values = [...plot.range, ...points.map(([, value]) => value)];
  const yTicks = ticks(Math.min(...values), Math.max(...values), Math.max(2, Math.floor(height / 55)));
  const lastRound = Math.max(1, ...points.map(([round]) => round));
  const left = 10 + 7 * Math.max(...yTicks.map((value) => plot.tick(value).length));
  const [right, bottom] = [width - margin.right, height - margin.bottom];
  return {
    width, height, left, right, bottom, yTicks,
    xTicks: ticks(0, lastRound, Math.max(2, Math.floor(width / 70)), 1).filter((round) => round <= lastRound),
    x: (round) => left + (round / lastRound) * (right - left),
    y: (value) => bottom - ((value - yTicks[0]) / (yTicks.at(-1) - yTicks[0])) * (bottom - margin.top),
    roundAt: (x) => (lastRound * (x - left)) / (right - left),
  };
}

// nearest returns the closest round that has a point: a measured one, if there are any.
function nearest(lines, round) {
  const measured = lines.filter(isMeasured);
  const rounds = (measured.length ? measured : lines).flatMap((line) => line.points.map(([x]) => x));
  return rounds.reduce((best, x) => (Math.abs(x - round) < Math.abs(best - round) ? x : best));
}

const isMeasured = (line) => line.style.includes("measured");

function axes(plot, { left, right, height, x, y, xTicks, yTicks }) {
  const rule = (value, style) => svg("line", { class: style, x1: left, x2: right, y1: y(value), y2: y(value) });
  return [
    yTicks.map((value) => [rule(value, "grid"), svg("text", { class: "y", x: left - 8, y: y(value) }, plot.tick(value))]),
    xTicks.map((round) => svg("text", { class: "x", x: x(round), y: height - 4 }, compact(round))),
    plot.baselines.map(({ name, value }, i) => {
      const side = i ? { class: "note after", x: left + 12 } : { class: "note", x: right }; // so that two never overlap
      return [rule(value, "start"), svg("text", { ...side, y: y(value) + (y(value) < 24 ? 14 : -6) }, `${name}, ${plot.format(value)}`)];
    }),
  ];
}

// trace draws a line, the area between it and start, and a dot at the round that is read out or else at its end.
function trace(line, { x, y, bottom }, round, start) {
  const pixels = line.points.map(([at, value]) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`);
  const path = "M" + pixels.join("L");
  const dot = latestAt(line.points, round ?? Infinity);
  return svg(
    "g",
    { class: `trace ${line.style}` },
    svg("path", { class: "area", d: `${path}V${Number.isFinite(start) ? y(start) : bottom}H${x(line.points[0][0])}Z` }),
    svg("path", { class: "line", d: path }),
    isMeasured(line) && svg("path", { class: "points", d: pixels.map((pixel) => `M${pixel}h0`).join("") }),
    dot && svg("circle", { cx: x(dot[0]), cy: y(dot[1]), r: 3.5 }),
  );
}

// readout lists each line's latest value, with its round if it was measured earlier.
function readout(plot, frame, round) {
  const row = (line) => {
    const [at, value] = latestAt(line.points, round) ?? [round];
    const earlier = isMeasured(line) && at !== round && html("small", {}, `at ${count(at)}`);
    return html("p", { class: line.style }, html("i", { class: "dot" }), line.name, earlier, html("b", {}, plot.format(value)));
  };
  const side = frame.x(round) > frame.width / 2 ? "left" : "right";
  const more = plot.lines.length > mostRows && html("p", {}, `${plot.lines.length - mostRows} more: pick a node`);
  return html("div", { class: `readout ${side}` }, html("p", {}, `${plot.unit ?? "Round"} ${count(round)}`), plot.lines.slice(-mostRows).map(row), more);
}

customElements.define("line-chart", LineChart);
