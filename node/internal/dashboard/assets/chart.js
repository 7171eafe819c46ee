// <line-chart> draws curves over rounds at the size that CSS gives it, and reads out the values
// under the pointer.

import { fill, html, svg } from "./dom.js";
import { compact, count } from "./format.js";
import { ticks, valueAt } from "./series.js";

const margin = { top: 10, right: 10, bottom: 22 };

class LineChart extends HTMLElement {
  #plot = { lines: [] };
  #pointer = null;

  constructor() {
    super();
    new ResizeObserver(() => this.#draw()).observe(this);
    for (const type of ["pointermove", "pointerdown"]) {
      this.addEventListener(type, (event) => this.#point(event.clientX - this.getBoundingClientRect().left));
    }
    this.addEventListener("pointerleave", () => this.#point(null));
  }

  // show takes:
  //   lines:  [{name, points, style}], where style is a list of CSS classes
  //   format: writes a value; tick writes one on the axis
  //   range:  values that the axis must include
  //   start:  a value to mark with a dashed line
  show(plot) {
    this.#plot = { range: [0], tick: plot.format, ...plot, lines: plot.lines.filter((line) => line.points.length) };
    this.#draw();
  }

  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const plot = this.#plot;
    if (!plot.lines.length) return fill(this, html("p", { class: "empty" }, plot.empty ?? "Nothing measured yet"));
    const frame = measure(plot, this.clientWidth, this.clientHeight);
    const round = this.#pointer === null ? null : frame.roundAt(this.#pointer);
    const latest = plot.lines.map((line) => `${line.name} ${plot.format(line.points.at(-1)[1])}`).join(", ");
    fill(
      this,
      svg(
        "svg",
        { width: frame.width, height: frame.height, role: "img", "aria-label": latest },
        axes(plot, frame),
        plot.lines.map((line) => trace(line, frame, round, plot.start)),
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
  const left = 10 + 6.5 * Math.max(...yTicks.map((value) => plot.tick(value).length));
  const [right, bottom] = [width - margin.right, height - margin.bottom];
  return {
    width, height, left, right, bottom, yTicks,
    xTicks: ticks(0, lastRound, Math.max(2, Math.floor(width / 70)), 1).filter((round) => round <= lastRound),
    x: (round) => left + (round / lastRound) * (right - left),
    y: (value) => bottom - ((value - yTicks[0]) / (yTicks.at(-1) - yTicks[0])) * (bottom - margin.top),
    roundAt: (x) => Math.round(lastRound * Math.min(Math.max((x - left) / (right - left), 0), 1)),
  };
}

function axes(plot, { left, right, height, x, y, xTicks, yTicks }) {
  const rule = (value, style) => svg("line", { class: style, x1: left, x2: right, y1: y(value), y2: y(value) });
  return [
    yTicks.map((value) => [rule(value, "grid"), svg("text", { class: "y", x: left - 8, y: y(value) }, plot.tick(value))]),
    xTicks.map((round) => svg("text", { class: "x", x: x(round), y: height - 4 }, compact(round))),
    Number.isFinite(plot.start) && [
      rule(plot.start, "start"),
      svg("text", { class: "note", x: right, y: y(plot.start) - 6 }, `starting model, ${plot.format(plot.start)}`),
    ],
  ];
}

// trace draws a line, the area between it and start, and a dot under the pointer or else at its end.
function trace({ points, style }, { x, y, bottom }, round, start) {
  const path = "M" + points.map(([at, value]) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`).join("L");
  const dot = Math.min(Math.max(round ?? Infinity, points[0][0]), points.at(-1)[0]);
  return svg(
    "g",
    { class: `trace ${style}` },
    svg("path", { class: "area", d: `${path}V${Number.isFinite(start) ? y(start) : bottom}H${x(points[0][0])}Z` }),
    svg("path", { class: "line", d: path }),
    svg("circle", { cx: x(dot), cy: y(valueAt(points, dot)), r: 3 }),
  );
}

function readout(plot, frame, round) {
  const row = (line) =>
    html("p", { class: line.style }, html("i", { class: "dot" }), line.name, html("b", {}, plot.format(valueAt(line.points, round))));
  const side = frame.x(round) > frame.width / 2 ? "left" : "right";
  return html("div", { class: `readout ${side}` }, html("p", {}, `Round ${count(round)}`), plot.lines.slice(-9).map(row));
}

customElements.define("line-chart", LineChart);
