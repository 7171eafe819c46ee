// Writes numbers for people. A missing value is a dash.

const orDash = (write) => (value) => (Number.isFinite(value) ? write(value) : "–");
const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = orDash((n) => Math.round(n).toLocaleString("en"));
export const compact = orDash((n) => compactNumber.format(n).replace("K", "k"));
export const decimal = orDash((x) => String(Number(x.toFixed(2))));
export const percent = orDash((share) => `${(100 * share).toFixed(1)}%`);
export const wholePercent = orDash((share) => `${Math.round(100 * share)}%`);
export const points = orDash((gain) => `${gain < 0 ? "−" : "+"}${Math.abs(100 * gain).toFixed(1)}`);

export const bytes = orDash((n) => {
  const units = ["B", "kB", "MB", "GB", "TB"];
  while (n >= 999.5 && units.length > 1) {
    n /= 1000;
    units.shift();
  }
  return `${Number(n.toPrecision(3))} ${units[0]}`;
});

export const duration = orDash((seconds) => {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
});

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

// Peer IDs all begin alike, so the end is what tells them apart.
export const shortID = (id) => `…${id.slice(-6)}`;
