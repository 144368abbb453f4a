// SRAM over the step by kind, and the tensors that are alive at its peak.
import { LEFT_PIXELS } from "report/axis.js";
import { hue, label, stroke } from "report/canvas.js";
import { breakable, button, card, el, faint, legend, swatch, table } from "report/dom.js";
import * as format from "report/format.js";
import { KIND_HUES, sum } from "report/plan.js";

const KINDS = Object.keys(KIND_HUES);
const TOP_PIXELS = 18;

class MemoryChart {
  constructor(plan, axis) {
    Object.assign(this, { plan, axis, sram: plan.report.sram });
    this.totals = plan.placed.map((_, index) => sum(KINDS, (kind) => plan.liveBytes[kind][index]));
  }

  /** The fullest in that column of pixels, so that no peak is lost. */
  instructionAt(x) {
    let fullest = this.axis.instructionAt(x - 1e-6);
    for (let { index } = fullest, last = this.axis.instructionAt(x + 1).index; index <= last; ++index)
      if (this.totals[index] > this.totals[fullest.index]) fullest = this.plan.instructions[index];
    return fullest;
  }

  describe(x) {
    const instruction = this.instructionAt(x);
    if (instruction.index >= this.totals.length) return "";
    const kinds = KINDS.map((kind) => `${kind} ${format.count(this.plan.liveBytes[kind][instruction.index])}`);
    return `${format.moduleName(instruction)}\n${format.count(this.totals[instruction.index])} bytes per PE\n${kinds.join(", ")}`;
  }

  paint(context, _width, height) {
    const { axis, plan } = this;
    const { limit_bytes_per_pe: limit, peak_bytes_per_pe: peak } = this.sram;
    // A small model would be a line along the floor.
    const top = peak < limit / 2 ? 1.1 * peak : Math.max(limit, peak);
    const pixelOf = (bytes) => height - (bytes / top) * (height - TOP_PIXELS);
    const rule = (bytes, color, style) =>
      stroke(
        context,
        color,
        [
          [LEFT_PIXELS, pixelOf(bytes)],
          [LEFT_PIXELS + axis.pixels, pixelOf(bytes)],
        ],
        style,
      );
    const mark = (bytes, text, color) =>
      label(context, text, LEFT_PIXELS - 10, pixelOf(bytes), { align: "right", color });
    for (const bytes of format.ticks(0, top, 5, 1).values) {
      rule(bytes, hue("line"));
      if (Math.abs(pixelOf(bytes) - pixelOf(limit)) > 12) mark(bytes, `${format.count(bytes)} B`);
    }
    const colors = KINDS.map((kind) => hue(KIND_HUES[kind]));
    for (let x = LEFT_PIXELS; x < LEFT_PIXELS + axis.pixels; ++x) {
      const { index } = this.instructionAt(x);
      if (index >= this.totals.length) break;
      let below = 0;
      for (const [layer, kind] of KINDS.entries()) {
        const above = below + plan.liveBytes[kind][index];
        context.fillStyle = colors[layer];
        context.fillRect(x, pixelOf(above), 1, pixelOf(below) - pixelOf(above));
        below = above;
      }
    }
    const right = LEFT_PIXELS + axis.pixels;
    if (limit <= top) {
      rule(limit, hue("ink"), { width: 1.5, dash: [6, 4] });
      mark(limit, `limit ${format.count(limit)} B`, hue("ink"));
    } else {
      label(context, `the limit, ${format.count(limit)} B, is above this chart`, right, 8, { align: "right" });
    }
    const x = axis.pixelOf(axis.startOf(plan.peak));
    if (x >= LEFT_PIXELS && x <= right)
      label(context, "▼", x, pixelOf(this.totals[plan.peak.index]) - 6, { color: hue("ink"), align: "center" });
  }
}

export function memoryView(plan, axis) {
  const chart = new MemoryChart(plan, axis);
  const { sram, tensors } = plan.report;
  const { gaps } = sram.peak.bytes_per_pe;
  const columns = [
    { title: "Bytes per PE", style: "number", cell: (tensor) => format.count(tensor.bytes_per_pe) },
    { title: "Kind", style: "whole", cell: ({ kind }) => [swatch(KIND_HUES[kind]), kind] },
    {
      title: "Tensor",
      style: "whole",
      cell: ({ type, copies }) => format.shapes(type) + (copies > 1 ? `, ${copies} copies` : ""),
    },
    { title: "Module", cell: (tensor) => breakable(format.moduleName(tensor)) },
    { title: "From", cell: ({ name }) => breakable(format.ops(name)) },
  ];
  const alive = sram.peak.tensors.map((number) => tensors[number]);
  const atPeak = (kind) => plan.liveBytes[kind][plan.peak.index];
  const planned = chart.totals[plan.peak.index] + gaps;
  return card(
    null,
    {},
    el(
      "div",
      { class: "bar" },
      el(
        "h2",
        {},
        plan.report.pipeline
          ? `SRAM per PE of the fullest stage, ${plan.report.pipeline.stages.indexOf(plan.stageOf(alive[0]))}`
          : "SRAM per PE",
      ),
      el(
        "span",
        { id: "sram-total", class: "faint grow", "data-bytes": planned },
        `The plan takes ${format.count(planned)} bytes: what is alive at the peak (▼), and ${format.count(gaps)} in gaps between addresses`,
      ),
      button("Go to the peak", () => plan.select({ instruction: plan.peak })),
    ),
    axis.surfaceFor(chart, { id: "memory", "aria-label": "SRAM over the step, by kind", style: { height: "230px" } }),
    legend(KINDS.map((kind) => [KIND_HUES[kind], [kind, " ", faint(`${format.count(atPeak(kind))} B at the peak`)]])),
    el("h3", {}, `Alive at the peak: ${format.counted(alive.length, "tensor")}`),
    el(
      "div",
      { id: "alive", class: "scroll short" },
      table(columns, alive, (tensor) => plan.select({ instruction: plan.at(tensor.live[0]) })),
    ),
  );
}
