// The axis that the timeline and the chart of SRAM share: cycles, or for a plan without times, instructions.
import { hue, label, Surface, stroke } from "report/canvas.js";
import * as format from "report/format.js";
import { firstPast, sum } from "report/plan.js";

export const LEFT_PIXELS = 128;
export const RULER_PIXELS = 34;
const RIGHT_PIXELS = 24;

export class StepAxis {
  /** The width that values are spread over. */
  pixels = 1;
  #surfaces = [];

  constructor(plan) {
    this.plan = plan;
    const { programs } = plan.report;
    const longer = (program) => Math.max(program.estimated_cycles, program.simulated_cycles ?? 0);
    this.end = plan.isTimed ? sum(programs, longer) : plan.instructions.length;
    [this.from, this.to] = [0, this.end];
    plan.follow(() => {
      const at = this.startOf(plan.instruction);
      const half = (this.to - this.from) / 2;
      if (at < this.from || at > this.to) this.#show(at - half, at + half);
      this.#repaint();
    });
  }

  startOf(instruction) {
    return instruction.start_cycle ?? instruction.index;
  }

  /** Where the next one starts. */
  endOf(instruction) {
    const next = this.plan.instructions[instruction.index + 1];
    return next ? this.startOf(next) : this.end;
  }

  pixelOf(value) {
    return LEFT_PIXELS + ((value - this.from) / (this.to - this.from)) * this.pixels;
  }

  valueAt(pixel) {
    return this.from + ((pixel - LEFT_PIXELS) / this.pixels) * (this.to - this.from);
  }

  /** The last that starts at or before this pixel. */
  instructionAt(pixel) {
    const { instructions } = this.plan;
    const value = this.valueAt(pixel);
    return instructions[Math.max(0, firstPast(instructions, (each) => this.startOf(each) > value) - 1)];
  }

  /** A canvas on this axis. `chart` has `paint`, `describe` and `instructionAt(x, y)`. */
  surfaceFor(chart, attributes) {
    const pan = (dx) => this.#show(this.valueAt(LEFT_PIXELS - dx), this.valueAt(LEFT_PIXELS + this.pixels - dx));
    const moves = {
      paint: (context, width, height) => {
        this.pixels = Math.max(1, Math.floor(width - LEFT_PIXELS - RIGHT_PIXELS));
        chart.paint(context, width, height - RULER_PIXELS);
        this.#paintCursor(context, height - RULER_PIXELS);
        this.#paintRuler(context, height - RULER_PIXELS);
      },
      describe: (x, y) => (x < LEFT_PIXELS ? "" : chart.describe(x, y)),
      pick: (x, y) => x >= LEFT_PIXELS && this.plan.select({ instruction: chart.instructionAt(x, y) }),
      pan,
      zoom: (factor, x) => this.zoom(factor, this.valueAt(x)),
      fit: () => this.fit(),
      keys: { ArrowLeft: () => pan(80), ArrowRight: () => pan(-80) },
    };
    this.#surfaces.push(new Surface(moves, attributes, this.plan.signal));
    return this.#surfaces.at(-1).node;
  }

  zoom(factor, around = Math.max(this.from, Math.min(this.to, this.startOf(this.plan.instruction)))) {
    const limited = Math.min(factor, (this.to - this.from) / 10);
    this.#show(around - (around - this.from) / limited, around + (this.to - around) / limited);
  }

  fit() {
    this.#show(0, this.end);
  }

  #show(from, to) {
    const length = Math.min(this.end, to - from);
    this.from = Math.max(0, Math.min(this.end - length, from));
    this.to = this.from + length;
    this.#repaint();
  }

  #repaint() {
    for (const surface of this.#surfaces) surface.repaint();
  }

  #paintCursor(context, height) {
    const x = this.pixelOf(this.startOf(this.plan.instruction));
    if (x >= LEFT_PIXELS && x <= LEFT_PIXELS + this.pixels)
      stroke(
        context,
        hue("ink"),
        [
          [x, 0],
          [x, height],
        ],
        { width: 1.5 },
      );
  }

  #paintRuler(context, top) {
    const { isTimed, report } = this.plan;
    const unit = isTimed ? report.wafer.clock_hz : 1;
    const { values, step } = format.ticks(this.from / unit, this.to / unit, this.pixels / 110, 1 / unit);
    for (const value of values) {
      const x = this.pixelOf(value * unit);
      stroke(context, hue("faint"), [
        [x, top],
        [x, top + 4],
      ]);
      label(context, isTimed ? format.seconds(value, step) : format.count(value), x, top + 12, { align: "center" });
    }
    const meaning = isTimed
      ? "simulated time of one batch, with the rounds of each instruction gathered"
      : "instructions, in their order";
    label(context, meaning, LEFT_PIXELS + this.pixels / 2, top + 27, { align: "center" });
  }
}
