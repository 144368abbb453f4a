// A figure for every PE. Each estimate is a sum of products of a column's figure and a row's, so a wafer takes little.
import { lengthAt } from "report/layout.js";

export const DIRECTIONS = { west: [-1, 0], east: [1, 0], north: [0, -1], south: [0, 1] };
/** Profiles and counted rows start with the ports, above row 0. */
export const PORT_ROWS = 1;

/** Viridis, which keeps its order in grey and for colour-blind readers. */
const STOPS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
export const RAMP = `linear-gradient(to right, ${STOPS.map((stop) => `rgb(${stop})`)})`;
const OVER_THE_LIMIT = [220, 100, 20, 255];
const SHADES = Array.from({ length: 256 }, (_, shade) => {
  const position = (shade / 255) * (STOPS.length - 1);
  const low = Math.min(Math.floor(position), STOPS.length - 2);
  return [...STOPS[low].map((channel, i) => channel + (STOPS[low + 1][i] - channel) * (position - low)), 255];
});

class Heat {
  #images = new Map();

  /** `values` are those of the rectangle, row by row. Those above `limit` stand out. */
  constructor(rectangle, values, limit = Infinity) {
    Object.assign(this, { rectangle, values, limit, lowest: Infinity, highest: 0 });
    for (const value of values) {
      if (value < this.lowest) this.lowest = value;
      if (value > this.highest) this.highest = value;
    }
    // So that a difference of one element does not take the whole range of colours.
    this.floor = Math.min(this.lowest, 0.75 * Math.min(this.highest, limit));
  }

  at({ x, y }) {
    return this.values[(y - this.rectangle.y) * this.rectangle.width + x - this.rectangle.x];
  }

  /** From 0 to 1, and above that past the limit. */
  levelOf(value) {
    return Math.max(0, value - this.floor) / (Math.min(this.highest, this.limit) - this.floor || 1);
  }

  /** With one pixel for the mean of each `bin` by `bin` PEs. */
  image(bin) {
    if (!this.#images.has(bin)) this.#images.set(bin, this.#draw(bin));
    return this.#images.get(bin);
  }

  #draw(bin) {
    const { width, height } = this.rectangle;
    const pixels = new ImageData(Math.ceil(width / bin), Math.ceil(height / bin));
    for (let pixel = 0; pixel < pixels.width * pixels.height; ++pixel) {
      const [left, top] = [(pixel % pixels.width) * bin, Math.floor(pixel / pixels.width) * bin];
      const [right, bottom] = [Math.min(width, left + bin), Math.min(height, top + bin)];
      let total = 0;
      for (let y = top; y < bottom; ++y) for (let x = left; x < right; ++x) total += this.values[y * width + x];
      const mean = total / (right - left) / (bottom - top);
      pixels.data.set(
        Math.round(mean) > this.limit ? OVER_THE_LIMIT : SHADES[Math.round(255 * this.levelOf(mean))],
        4 * pixel,
      );
    }
    const canvas = new OffscreenCanvas(pixels.width, pixels.height);
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    return canvas;
  }
}

/** Terms that have the same `key` have the same `columns`, and are added up first. */
function sumOfProducts(rectangle, terms, base = 0) {
  const { x, y, width, height } = rectangle;
  const values = new Float64Array(width * height).fill(base);
  for (const group of Map.groupBy(terms, ({ key }) => key).values()) {
    const columns = Float64Array.from({ length: width }, (_, column) => group[0].columns(x + column));
    for (let row = 0; row < height; ++row) {
      let factor = 0;
      for (const { weight, rows } of group) factor += weight * rows(y + row);
      if (factor > 0)
        for (let column = 0; column < width; ++column) values[row * width + column] += factor * columns[column];
    }
  }
  return values;
}

/** `weights` has, for each layout, the figure of its fullest PE. */
function spread(report, weights, base, limit) {
  const termOf = ([layout, weight]) => ({
    key: JSON.stringify(layout.x),
    weight: weight / layout.x.longest / layout.y.longest,
    columns: (x) => lengthAt(layout.x, x),
    rows: (y) => lengthAt(layout.y, y),
  });
  return new Heat(report.rectangle, sumOfProducts(report.rectangle, [...weights].map(termOf), base), limit);
}

function totals(items, keyOf, weightOf) {
  const sums = new Map();
  for (const item of items) sums.set(keyOf(item), (sums.get(keyOf(item)) ?? 0) + weightOf(item));
  return sums;
}

export function sramHeat(report, tensors) {
  const weights = totals(
    tensors,
    ({ layout }) => report.layouts[layout],
    ({ bytes_per_pe }) => bytes_per_pe,
  );
  return spread(report, weights, report.sram.code_bytes_per_pe, report.sram.limit_bytes_per_pe);
}

export function busyHeat(report) {
  const busy = report.layouts.filter(({ busy_cycles }) => busy_cycles > 0);
  return spread(
    report,
    busy.map((layout) => [layout, layout.busy_cycles / report.programs[0].estimated_cycles]),
  );
}

/** The flows of some movements, each with the wavelets that one step of its profiles stands for. */
export function flowsOf(report, movements) {
  const wavelets = totals(
    movements,
    ({ route }) => route,
    ({ wavelets }) => wavelets,
  );
  return [...wavelets].flatMap(([route, total]) =>
    report.routes[route].map((flow) => {
      const [columns, rows] = DIRECTIONS[flow.direction][0] ? [flow.along, flow.across] : [flow.across, flow.along];
      return {
        ...flow,
        key: columns,
        weight: total * flow.scale,
        columns: (x) => report.profiles[columns][x + PORT_ROWS] ?? 0,
        rows: (y) => report.profiles[rows][y + PORT_ROWS] ?? 0,
      };
    }),
  );
}

function busiest(rectangle, valuesOf) {
  const [first, ...others] = Object.keys(DIRECTIONS).map(valuesOf);
  for (const other of others) for (let i = 0; i < first.length; ++i) first[i] = Math.max(first[i], other[i]);
  return new Heat(rectangle, first);
}

export function trafficHeat(report) {
  const flows = flowsOf(report, report.movements);
  return busiest(report.rectangle, (direction) =>
    sumOfProducts(
      report.rectangle,
      flows.filter((flow) => flow.direction === direction),
    ),
  );
}

/** One of the cycle engine's counts, which cover the ports and all PEs from the wafer's corner on. */
export function countAt({ rectangle }, counts, { x, y }) {
  return counts[(y + PORT_ROWS) * (rectangle.x + rectangle.width) + x];
}

function countsIn(report, counts, divisor = 1) {
  const { x, y, width, height } = report.rectangle;
  const positionOf = (index) => ({ x: x + (index % width), y: y + Math.floor(index / width) });
  return Float64Array.from({ length: width * height }, (_, i) => countAt(report, counts, positionOf(i)) / divisor);
}

/** `key` is "busy_cycles" or "stall_cycles". */
export function countedHeat(report, key) {
  return new Heat(report.rectangle, countsIn(report, report.simulated_pes[key], report.programs[0].simulated_cycles));
}

export function countedTrafficHeat(report) {
  return busiest(report.rectangle, (direction) => countsIn(report, report.simulated_pes.wavelets[direction]));
}
