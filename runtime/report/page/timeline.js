// A lane for each thing that takes time. Where spans are thinner than a pixel, a bar's height is how full it is.
import { LEFT_PIXELS, RULER_PIXELS } from "report/axis.js";
import { hue, label } from "report/canvas.js";
import { button, card, el, faint } from "report/dom.js";
import * as format from "report/format.js";
import { firstPast, sum } from "report/plan.js";

const LANE_PIXELS = 24;
const GAP_PIXELS = 4;
const TRACKS = {
  compute: ["Compute", "blue"],
  simulated: ["Counted: busy", "sky"],
  collectives: ["Collectives", "orange"],
  waits: ["Waits for streams", "red"],
  stalls: ["Counted: stalled", "red"],
  streams: ["Weight streams", "green"],
  fetches: ["Fetches", "green"],
  spills: ["Spills, gradients", "pink"],
  off_wafer: ["Off wafer", "grey"],
  idle: ["Idle stages", "green"],
};
/** With a pipeline's idle time, these add up to the whole. The link's tracks run beside them. */
const EXPOSED = ["compute", "collectives", "waits", "off_wafer"];

class TimelineChart {
  constructor(plan, axis) {
    Object.assign(this, { plan, axis });
    const { timeline } = plan.report;
    this.lanes = Object.entries(TRACKS)
      .filter(([key]) => key in timeline)
      .map(([key, [title, color]]) => ({ title, color, spans: timeline[key], isIdle: key === "idle" }));
    const exposed = EXPOSED.flatMap((key) => timeline[key] ?? []).sort((a, b) => a[0] - b[0]);
    const byRow = Map.groupBy(exposed, ([, , position]) => plan.at(position).row);
    const selected = { title: "Selected module", color: "ink", spans: [] };
    this.lanes.unshift(selected);
    plan.follow(() => {
      selected.spans = byRow.get(plan.row) ?? [];
    });
  }

  paint(context) {
    for (const [index, lane] of this.lanes.entries()) {
      const top = index * LANE_PIXELS + GAP_PIXELS;
      const height = LANE_PIXELS - GAP_PIXELS;
      label(context, lane.title, LEFT_PIXELS - 10, top + height / 2, { align: "right", color: hue("ink"), size: 12 });
      context.fillStyle = hue("page");
      context.fillRect(LEFT_PIXELS, top, this.axis.pixels, height);
      const { fullness, wide } = this.#measure(lane.spans);
      context.fillStyle = hue(lane.color);
      for (const [column, share] of fullness.entries()) {
        const bar = share > 0 ? Math.max(1, Math.min(1, share) * height) : 0;
        context.fillRect(LEFT_PIXELS + column, top + height - bar, 1, bar);
      }
      for (const span of lane.isIdle ? [] : wide) this.#name(context, span, top, height);
    }
  }

  instructionAt(x, y) {
    const span = this.#spanAt(x, y);
    return span ? this.plan.at(span[2]) : this.axis.instructionAt(x);
  }

  describe(x, y) {
    const span = this.#spanAt(x, y);
    if (!span) return "";
    const instruction = this.plan.at(span[2]);
    const time = format.seconds(span[1] / this.plan.report.wafer.clock_hz);
    return `${format.moduleName(instruction)}\n${instruction.kind}: ${format.ops(instruction.op)}\n${format.count(span[1])} cycles, ${time}`;
  }

  /** The longest of those under the pointer. */
  #spanAt(x, y) {
    const lane = this.lanes[Math.floor(y / LANE_PIXELS)];
    const spans = this.#between(lane && !lane.isIdle ? lane.spans : [], x - 1, x + 1);
    return spans.reduce((longest, span) => (longest?.[1] >= span[1] ? longest : span), null);
  }

  #between(spans, leftPixel, rightPixel) {
    const [from, to] = [this.axis.valueAt(leftPixel), this.axis.valueAt(rightPixel)];
    return spans.slice(
      firstPast(spans, ([start, cycles]) => start + cycles > from),
      firstPast(spans, ([start]) => start >= to),
    );
  }

  #measure(spans) {
    const { pixels } = this.axis;
    const fullness = new Float32Array(pixels);
    const wide = [];
    const columnOf = (cycle) => Math.max(0, Math.min(pixels, this.axis.pixelOf(cycle) - LEFT_PIXELS));
    for (const [start, cycles, position] of this.#between(spans, LEFT_PIXELS, LEFT_PIXELS + pixels)) {
      const [left, right] = [columnOf(start), columnOf(start + cycles)];
      for (let column = Math.floor(left); column < right; ++column)
        fullness[column] += Math.min(right, column + 1) - Math.max(left, column);
      if (right - left > 12) wide.push({ left: LEFT_PIXELS + left, width: right - left, position });
    }
    return { fullness, wide };
  }

  #name(context, { left, width, position }, top, height) {
    context.fillStyle = hue("card");
    context.fillRect(left, top, 1, height);
    const { kind, module } = this.plan.at(position);
    const name = [`${kind} ${module.split(".").slice(-2).join(".")}`, kind].find(
      (text) => context.measureText(text).width < width - 8,
    );
    if (name) label(context, name, left + 5, top + height / 2, { color: hue("card") });
  }
}

export function timelineView(plan, axis) {
  const chart = new TimelineChart(plan, axis);
  const { timeline, programs } = plan.report;
  const height = `${chart.lanes.length * LANE_PIXELS + RULER_PIXELS}px`;
  const total = sum([...EXPOSED, "idle"], (key) => sum(timeline[key] ?? [], ([, cycles]) => cycles));
  const describe = ({ name, estimated_cycles: estimated, simulated_cycles: counted }) =>
    `${name} ${format.count(estimated)}${counted === undefined ? "" : ` (${format.count(counted)} counted)`}`;
  return card(
    null,
    {},
    el(
      "div",
      { class: "bar" },
      el("h2", {}, "Timeline"),
      el(
        "span",
        { id: "timeline-total", class: "faint grow", "data-cycles": total },
        `Cycles estimated: ${programs.map(describe).join(", ")}`,
      ),
      button("−", () => axis.zoom(1 / 2), { "aria-label": "Zoom out of the timeline" }),
      button("+", () => axis.zoom(2), { "aria-label": "Zoom into the timeline" }),
      button("All", () => axis.fit()),
    ),
    axis.surfaceFor(chart, { id: "timeline", "aria-label": "Timeline of the step", style: { height } }),
    faint(
      "A bar's height is the share of that time which it fills. Streams and spills run beside compute, and cost time only as waits.",
      plan.report.pipeline && " Stages run side by side, so here each instruction counts by its share of the PEs.",
      "simulated" in timeline && " Counted lanes are the cycle engine's, for the average PE.",
    ),
  );
}
