// Numbers and names as the page shows them, the same in every locale.

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3, notation: "compact" });

export const count = (number) => whole.format(number);
export const counted = (number, noun) => `${count(number)} ${noun}${count(number) === "1" ? "" : "s"}`;
export const rate = (number) => (number >= 100 ? whole : threeDigits).format(number);
/** In full up to a million, then as 1.23M, 4.5G or 6T. */
export const roughly = (number) => (number < 1e6 ? count(number) : compact.format(number).replace("B", "G"));

export function share(part) {
  if (part > 0 && part < 0.0005) return "<0.1%";
  return `${(100 * part).toFixed(part > 0 && part < 0.0995 ? 1 : 0)}%`;
}

/** With `resolution`, to as many digits as tell two times apart that differ by that much. */
export function seconds(time, resolution) {
  if (time === 0) return "0";
  const [unit, size] = Object.entries({ s: 1, ms: 1e-3, µs: 1e-6 }).find(([, size]) => time >= size) ?? ["ns", 1e-9];
  if (!resolution) return `${rate(time / size)} ${unit}`;
  return `${(time / size).toFixed(Math.max(0, Math.ceil(-Math.log10(resolution / size) - 1e-9)))} ${unit}`;
}

export function duration(time) {
  if (time < 7200) return seconds(time);
  return time < 72 * 3600 ? `${rate(time / 3600)} hours` : `${rate(time / 86400)} days`;
}

export function bytes(size) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${rate(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

export const words = (key) => key.replaceAll("_", " ");
export const gridSize = ({ width, height }) => `${count(width)} × ${count(height)}`;
/** "4x8, 8x2 -> 4x2", typeset. */
export const shapes = (text) => text.replace(/(?<=\d)x(?=[\dbcfi])/g, "×").replace("->", "→");
export const moduleName = (item) => item.module || "(outside any module)";
export const ops = (op) => op.replaceAll("aten::", "");

export function split(kernel) {
  return kernel.split ? `x ${kernel.split.x || "-"}, y ${kernel.split.y || "-"}` : "off wafer";
}

/** Round values in a range, about `most` of them, and the step between them. */
export function ticks(from, to, most, leastStep = 0) {
  const rough = Math.max((to - from) / most, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(from / step);
  return { step, values: Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step) };
}
