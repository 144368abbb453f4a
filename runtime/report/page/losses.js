// The loss curve of a run, with its validations.
import { hue, label, Surface, stroke } from "report/canvas.js";
import { card, el, legend } from "report/dom.js";
import * as format from "report/format.js";
import { firstPast } from "report/plan.js";

const INSET = { left: 128, right: 24, top: 10, bottom: 34 };
const VALIDATION_HUES = ["red", "green", "pink", "orange"];

const digits = (loss) => Number(loss.toPrecision(6));

function rangeOf(values) {
  const [low, high] = values.reduce(
    ([low, high], value) => [Math.min(low, value), Math.max(high, value)],
    [Infinity, -Infinity],
  );
  const margin = (high - low) * 0.04 || 1;
  return [low - margin, high + margin];
}

class LossChart {
  constructor(curves) {
    this.curves = curves;
    this.steps = rangeOf(curves.flatMap(({ steps }) => steps));
    this.losses = rangeOf(curves.flatMap(({ values }) => values));
  }

  paint(context, width, height) {
    const [right, bottom] = [width - INSET.right, height - INSET.bottom];
    const scale =
      ([low, high], from, to) =>
      (value) =>
        from + ((value - low) / (high - low)) * (to - from);
    const [x, y] = [scale(this.steps, INSET.left, right), scale(this.losses, bottom, INSET.top)];
    this.stepAt = scale([INSET.left, right], ...this.steps);
    for (const loss of format.ticks(...this.losses, 5).values) {
      stroke(context, hue("line"), [
        [INSET.left, y(loss)],
        [right, y(loss)],
      ]);
      label(context, digits(loss), INSET.left - 10, y(loss), { align: "right" });
    }
    for (const step of format.ticks(...this.steps, 10, 1).values)
      label(context, format.count(step), x(step), bottom + 12, { align: "center" });
    label(context, "global step", (INSET.left + right) / 2, bottom + 27, { align: "center" });
    label(context, "loss", 40, (INSET.top + bottom) / 2);
    for (const { steps, values, color, isTraining } of this.curves) {
      const points = steps.map((step, index) => [x(step), y(values[index])]);
      stroke(context, hue(color), points, { width: 1.5, dash: isTraining ? [] : [4, 4] });
      context.fillStyle = hue(color);
      if (!isTraining || points.length === 1)
        for (const [left, top] of points) context.fillRect(left - 3, top - 3, 6, 6);
    }
  }

  describe(x) {
    const nearest = ({ name, steps, values }) => {
      const index = Math.min(
        steps.length - 1,
        firstPast(steps, (step) => step >= Math.round(this.stepAt(x))),
      );
      return `${name} at step ${format.count(steps[index])}: ${digits(values[index])}`;
    };
    return this.curves.map(nearest).join("\n");
  }
}

export function lossView({ train, ...validations }, signal) {
  const curves = [
    { name: "train", color: "blue", isTraining: true, ...train },
    ...Object.entries(validations).map(([name, curve], index) => ({
      name,
      color: VALIDATION_HUES[index % VALIDATION_HUES.length],
      ...curve,
    })),
  ];
  const last = ({ name, steps, values }) => `${name}: ${digits(values.at(-1))} at step ${format.count(steps.at(-1))}`;
  const surface = new Surface(
    new LossChart(curves),
    { "aria-label": "Loss by step", style: { height: "240px" } },
    signal,
  );
  const key = legend(curves.map((curve) => [curve.color, last(curve)]));
  return card(
    null,
    { id: "losses" },
    el(
      "div",
      { class: "bar" },
      el("h2", {}, "Loss"),
      el("span", { class: "faint grow" }, "of the latest run in this folder"),
      key,
    ),
    surface.node,
  );
}
