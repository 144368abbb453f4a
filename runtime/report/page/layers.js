// What can be drawn on the wafer. A layer has a `title`, `paint(context, camera)`, `legend()` and `textAt(pe)`.
import { hue } from "report/canvas.js";
import { el, faint, legend } from "report/dom.js";
import * as format from "report/format.js";
import { busyHeat, countedHeat, countedTrafficHeat, RAMP, sramHeat, trafficHeat } from "report/heat.js";
import { leadingIndexAt, lengthAt } from "report/layout.js";
import { RouteLayer } from "report/routes.js";

const THINNEST_STRIPE_PIXELS = 3;

/** The selected instruction's rectangle, and how it is dealt out. */
class TileLayer {
  title = "Tiles";

  constructor(plan) {
    this.plan = plan;
  }

  get #layout() {
    return this.plan.layoutOf(this.plan.instruction);
  }

  paint(context, camera) {
    const layout = this.#layout;
    if (!layout) return;
    const whole = { x: layout.x.first, y: layout.y.first, width: layout.x.pes, height: layout.y.pes };
    context.fillStyle = hue("tile");
    context.fillRect(...camera.box(whole));
    const bands = [
      ["x", "width"],
      ["y", "height"],
    ].flatMap(([axis, size]) =>
      this.#bandsAlong(layout[axis], camera).map((band) => ({
        ...band,
        area: { ...whole, [axis]: band.first, [size]: band.pes },
      })),
    );
    context.fillStyle = hue("blue");
    for (const { area, shade } of bands) {
      context.globalAlpha = 0.36 * (shade ?? 0);
      context.fillRect(...camera.box(area));
    }
    context.globalAlpha = 1;
    context.fillStyle = hue("idle");
    for (const { area, shade } of bands) if (shade === null) context.fillRect(...camera.box(area));
  }

  /** Runs of PEs that are idle, or have one index of the leading dimension. Runs too thin to see get one shade. */
  #bandsAlong(axis, camera) {
    const isVisible = (axis.pes / Math.min(axis.pes, axis.extents[0] ?? 1)) * camera.scale >= THINNEST_STRIPE_PIXELS;
    const bands = [];
    let [run, previous] = [-1, null];
    for (let first = axis.first; first < axis.first + axis.pes; ++first) {
      const index = leadingIndexAt(axis, first);
      if (index !== null && index !== previous) [run, previous] = [run + 1, index];
      const shade = index === null ? null : isVisible ? run % 2 : 0.5;
      if (bands.at(-1)?.shade === shade) ++bands.at(-1).pes;
      else bands.push({ first, pes: 1, shade });
    }
    return bands;
  }

  legend() {
    const layout = this.#layout;
    if (!layout) return faint("This kernel runs beside external memory, on no PE.");
    const { split } = this.plan.instruction;
    const along = (name) => {
      const { extents, dims, longest, partial } = layout[name];
      if (extents.length === 0) return `Along ${name}, every PE has ${partial ? "a term of" : "all of"} it.`;
      const what = split ? split[name] : `dimension${dims.length > 1 ? "s" : ""} ${dims.join(", ")}`;
      return `Along ${name}, ${what} (${extents.map(format.count).join(" × ")}): up to ${format.count(longest)} each.`;
    };
    return [
      legend([
        ["tile", "has a tile; shades alternate along the leading dimensions"],
        ["idle", "idle"],
      ]),
      faint(`${along("x")} ${along("y")}`),
    ];
  }

  textAt({ x, y }) {
    const layout = this.#layout;
    const lengths = layout ? [lengthAt(layout.x, x), lengthAt(layout.y, y)] : [0];
    return lengths.includes(0) ? "idle" : lengths.map(format.count).join(" × ");
  }
}

class HeatLayer {
  #made = {};

  /** `make` is called again when `dependsOn` gives something else. */
  constructor(title, meaning, formatValue, make, dependsOn = () => true) {
    Object.assign(this, { title, meaning, formatValue, make, dependsOn });
  }

  get heat() {
    if (this.#made.key !== this.dependsOn()) this.#made = { key: this.dependsOn(), heat: this.make() };
    return this.#made.heat;
  }

  paint(context, camera) {
    // Neighbours often differ by one element. Means keep that from making false patterns.
    const bin = camera.scale >= 2 ? 1 : 2 ** Math.ceil(Math.log2(2 / camera.scale));
    const part = camera.visible(this.heat.rectangle);
    const { x, y } = this.heat.rectangle;
    const source = [part.x - x, part.y - y, part.width, part.height].map((pes) => pes / bin);
    context.imageSmoothingEnabled = false;
    if (part.width > 0 && part.height > 0) context.drawImage(this.heat.image(bin), ...source, ...camera.box(part));
  }

  legend() {
    const { floor, lowest, highest, limit } = this.heat;
    return [
      el(
        "div",
        { id: "scale", hidden: lowest > limit ? "" : null, "data-lowest": lowest, "data-highest": highest },
        this.formatValue(floor),
        el("span", { class: "ramp", style: { background: RAMP } }),
        this.formatValue(Math.min(highest, limit)),
      ),
      limit < highest && legend([["red", `over the limit of ${this.formatValue(limit)}`]]),
      faint(
        `${this.meaning}: from ${this.formatValue(lowest)} to ${this.formatValue(highest)}. From afar, PEs are averaged.`,
      ),
    ];
  }

  textAt(pe) {
    return this.formatValue(this.heat.at(pe));
  }

  inkAt(pe) {
    return this.heat.levelOf(this.heat.at(pe)) > 0.55 ? "#000" : "#fff";
  }
}

export function layersOf(plan) {
  const { report } = plan;
  const percent = (part) => `${(100 * part).toFixed(1)}%`;
  const link = "Wavelets in one batch on the busiest link out of each PE";
  const layers = [
    new TileLayer(plan),
    new HeatLayer(
      "SRAM",
      "Bytes of code and tiles on each PE at this instruction",
      (bytes) => `${format.count(bytes)} B`,
      () => sramHeat(report, plan.aliveAt(plan.instruction)),
      () => plan.instruction,
    ),
  ];
  if (plan.isTimed)
    layers.push(
      new HeatLayer("Utilisation", "Share of a batch's time spent in kernels, estimated", percent, () =>
        busyHeat(report),
      ),
      new HeatLayer("Link traffic", `${link}, estimated`, format.roughly, () => trafficHeat(report)),
      new RouteLayer(plan),
    );
  if (report.simulated_pes) {
    const counted = (title, state, key) =>
      new HeatLayer(title, `Share of a batch's time spent ${state}, on the cycle engine`, percent, () =>
        countedHeat(report, key),
      );
    layers.push(
      counted("Counted work", "in kernels and instructions", "busy_cycles"),
      counted(
        "Counted stalls",
        "held up by the fabric (a PE may move data meanwhile, which also counts as work)",
        "stall_cycles",
      ),
      new HeatLayer("Counted traffic", `${link}, on the cycle engine`, format.roughly, () =>
        countedTrafficHeat(report),
      ),
    );
  }
  return layers;
}
