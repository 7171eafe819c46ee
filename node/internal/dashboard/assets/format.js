// Writes numbers for people. A missing value is a dash.

const orDash = (write) => (value) => (Number.isFinite(value) ? write(value) : "–");
const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

// rounder rounds as the terminal does: the number's exact value, with a tie going to the even digit.
function rounder(digits) {
  const writer = new Intl.NumberFormat("en", { ...digits, roundingMode: "halfEven" });
  return (x) => writer.format(x.toFixed(70)).replace("-", "−");
}

const tenths = rounder({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const whole = rounder({ maximumFractionDigits: 0 });

export const count = orDash(whole);
export const compact = orDash((n) => compactNumber.format(n).replace("K", "k"));
export const decimal = orDash(rounder({ maximumSignificantDigits: 3 }));
export const percent = orDash((share) => `${tenths(100 * share)}%`);
export const wholePercent = orDash((share) => `${whole(100 * share)}%`);
export const points = (gain) => `${tenths(100 * gain)} points`;

// share never rounds some to none, or most to all.
export const share = (x) => (x > 0 && x <= 0.005 ? "under 1%" : x >= 0.995 && x < 1 ? "over 99%" : wholePercent(x));

// reward never rounds partial credit up to full.
export const reward = (x) => (x < 1 && decimal(x) === "1" ? ">0.999" : decimal(x));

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
