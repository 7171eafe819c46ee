// Arithmetic on curves. A curve is a list of [round, value] points in order of round.

export const sum = (values) => values.reduce((total, value) => total + value, 0);

// mean leaves out missing values, and is NaN if there are no others.
export function mean(values) {
  const known = values.filter(Number.isFinite);
  return sum(known) / known.length;
}

// curve reads one value from each record, such as a round or an evaluation, that has it.
export const curve = (records, read) =>
  records.map((record, i) => [record.round, read(record, records[i - 1])]).filter(([, y]) => Number.isFinite(y));

// valueAt interpolates, and holds the end values beyond the ends.
export function valueAt(points, x) {
  const after = points.findIndex(([round]) => round >= x);
  if (after <= 0) return points.at(after)?.[1];
  const [[x0, y0], [x1, y1]] = [points[after - 1], points[after]];
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

// average is the mean of curves that need not share their rounds, since each node keeps its own pace.
export function average(curves) {
  const rounds = [...new Set(curves.flat().map(([x]) => x))].sort((a, b) => a - b);
  return rounds.map((x) => [x, mean(curves.map((points) => valueAt(points, x)))]);
}

// smooth averages each point with its neighbours, over about a twelfth of the curve.
export function smooth(points) {
  const reach = Math.floor(points.length / 24);
  return points.map(([x], i) => [x, mean(points.slice(Math.max(0, i - reach), i + reach + 1).map(([, y]) => y))]);
}

// ticks returns about n round values, evenly spaced, that cover low to high.
export function ticks(low, high, n, leastStep = 0) {
  const rough = Math.max((high - low) / n, leastStep) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.79);
  const first = Math.floor(low / step + 1e-9);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}
