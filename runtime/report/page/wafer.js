// The wafer, from all its PEs down to one, with its layers and a way to step through the program.
import { Camera } from "report/camera.js";
import { hue, label, Surface, stroke } from "report/canvas.js";
import { button, card, el, fill } from "report/dom.js";
import * as format from "report/format.js";
import { layersOf } from "report/layers.js";
import { encloses } from "report/plan.js";

const PIXELS_FOR_GRID = 9;
const PIXELS_FOR_TEXT = 52;
const PIXELS_OF_A_VISIT = 90;
const MOST_PES_WITHOUT_CLOSE_UP = 12;
const PLAY_MILLISECONDS = 250;

class WaferChart {
  /** `caption` stands above the ruler. */
  constructor(plan, attributes, caption) {
    this.caption = caption;
    this.plan = plan;
    this.rectangle = plan.report.rectangle;
    this.camera = new Camera(plan.report.wafer, this.rectangle);
    this.readout = el("span", { id: "in-view", class: "faint grow" });
    this.surface = new Surface(this, attributes, plan.signal);
    const move = (dx, dy) => () => {
      const pixels = Math.max(60, this.camera.scale);
      this.pan(dx * pixels, dy * pixels);
    };
    this.keys = {
      ArrowLeft: move(1, 0),
      ArrowRight: move(-1, 0),
      ArrowUp: move(0, 1),
      ArrowDown: move(0, -1),
      Enter: () => this.pick(this.camera.pixelX(this.camera.x), this.camera.pixelY(this.camera.y)),
    };
  }

  pan(dx, dy) {
    this.camera.pan(dx, dy);
    this.surface.repaint();
  }

  zoom(factor, x, y) {
    this.camera.zoom(factor, x, y);
    this.surface.repaint();
  }

  fit(rectangle = this.rectangle) {
    this.camera.fit(rectangle);
    this.surface.repaint();
  }

  visit(pe) {
    this.camera.lookAt(pe.x + 0.5, pe.y + 0.5, Math.max(this.camera.scale, PIXELS_OF_A_VISIT));
    this.plan.select({ pe });
  }

  pick(x, y) {
    const pe = this.#peAt(x, y);
    if (pe) this.plan.select({ pe });
  }

  describe(x, y) {
    const pe = this.#peAt(x, y);
    return pe && `PE (${pe.x}, ${pe.y})\n${encloses(this.rectangle, pe) ? this.layer.textAt(pe) : "not used"}`;
  }

  paint(context, width, height) {
    const { camera } = this;
    camera.resize(width, height);
    const inView = camera.visible();
    this.readout.textContent = `${format.gridSize(inView)} PEs in view`;
    this.#paintRulers(context, inView);
    const { frame } = camera;
    context.beginPath();
    context.rect(frame.x, frame.y, frame.width, frame.height);
    context.clip();

    context.fillStyle = hue("idle");
    context.fillRect(...camera.box(inView));
    this.#paintPorts(context);
    this.layer.paint(context, camera);
    if (camera.scale >= PIXELS_FOR_GRID) this.#paintGrid(context, inView);
    if (camera.scale >= PIXELS_FOR_TEXT) this.#paintValues(context);
    for (const { rectangle } of this.plan.report.pipeline?.stages ?? [])
      this.#outline(context, rectangle, hue("faint"), 1);
    this.#outline(context, this.rectangle, hue("faint"), 1);
    this.#outline(context, this.plan.pe, hue("card"), 4);
    this.#outline(context, this.plan.pe, hue("ink"), 2);
  }

  #peAt(pixelX, pixelY) {
    const { x, y } = this.camera.pointAt(pixelX, pixelY);
    const pe = { x: Math.floor(x), y: Math.floor(y) };
    return encloses(this.camera.wafer, pe) ? pe : null;
  }

  /** What is too small to see gets a mark around it. */
  #outline(context, rectangle, color, lineWidth) {
    const [x, y, width, height] = this.camera.box(rectangle);
    const margin = Math.max(0, (8 - Math.max(width, height)) / 2);
    context.strokeStyle = color;
    context.lineWidth = lineWidth;
    context.strokeRect(x - margin, y - margin, width + 2 * margin, height + 2 * margin);
  }

  #paintRulers(context, inView) {
    const { camera } = this;
    const { frame } = camera;
    const marks = (first, pes) =>
      format.ticks(first, first + pes - 1, Math.max(1, (pes * camera.scale) / 56), 1).values;
    const top = Math.max(frame.y, camera.pixelY(0) - this.camera.portPixels);
    const left = Math.max(frame.x, camera.pixelX(0));
    for (const x of marks(inView.x, inView.width)) {
      const pixel = camera.pixelX(x + 0.5);
      if (pixel >= frame.x) label(context, x, pixel, top - 9, { align: "center" });
    }
    for (const y of marks(inView.y, inView.height)) {
      const pixel = camera.pixelY(y + 0.5);
      if (pixel >= frame.y) label(context, y, left - 7, pixel, { align: "right" });
    }
    label(context, this.caption, left, top - 23);
  }

  #paintPorts(context) {
    const [x, , width] = this.camera.box(this.rectangle);
    context.fillStyle = hue("grey");
    context.fillRect(x, this.camera.pixelY(0) - this.camera.portPixels, width, this.camera.portPixels - 1);
  }

  #paintGrid(context, { x, y, width, height }) {
    const [left, top, across, down] = this.camera.box({ x, y, width, height });
    const color = hue("card");
    context.globalAlpha = 0.55;
    for (let line = 0; line <= Math.max(width, height); ++line) {
      const offset = line * this.camera.scale;
      if (line <= width)
        stroke(context, color, [
          [left + offset, top - this.camera.portPixels],
          [left + offset, top + down],
        ]);
      if (line <= height)
        stroke(context, color, [
          [left, top + offset],
          [left + across, top + offset],
        ]);
    }
    context.globalAlpha = 1;
  }

  #paintValues(context) {
    const { camera } = this;
    const { x, y, width, height } = camera.visible(this.rectangle);
    const size = Math.min(22, camera.scale / 5.6);
    for (let index = 0; index < width * height; ++index) {
      const pe = { x: x + (index % width), y: y + Math.floor(index / width) };
      const color = this.layer.inkAt?.(pe) ?? hue("ink");
      label(context, this.layer.textAt(pe), camera.pixelX(pe.x + 0.5), camera.pixelY(pe.y + 0.5), {
        color,
        align: "center",
        size,
      });
    }
  }
}

/** A few PEs around the selected one, for a rectangle in which they are too small to see. */
function closeUp(plan) {
  const chart = new WaferChart(
    plan,
    { id: "close-up", "aria-label": "The selected PE and its neighbours" },
    "Around the selected PE",
  );
  plan.follow(() => {
    const { x, y } = plan.pe;
    const isInView = chart.camera.frame && encloses(chart.camera.visible(), plan.pe);
    if (!isInView) chart.fit({ x: Math.max(0, x - 1), y: Math.max(0, y - 3), width: 4, height: 7 });
  });
  return chart;
}

function stepper(plan) {
  const { instructions } = plan;
  const slider = el("input", {
    type: "range",
    class: "grow",
    max: instructions.length - 1,
    "aria-label": "Instruction",
    oninput: () => plan.select({ instruction: instructions[slider.valueAsNumber] }),
  });
  const place = el("span", { id: "place", class: "faint number" });
  let timer = null;
  const play = button("Play", () => setPlaying(timer === null), { "aria-pressed": false });
  const setPlaying = (isPlaying) => {
    clearInterval(timer);
    const advance = () => (plan.instruction === instructions.at(-1) ? setPlaying(false) : plan.step(1));
    timer = isPlaying ? setInterval(advance, PLAY_MILLISECONDS) : null;
    play.setAttribute("aria-pressed", isPlaying);
  };
  plan.signal.addEventListener("abort", () => setPlaying(false));
  plan.follow(() => {
    slider.value = plan.instruction.index;
    place.textContent = `instruction ${format.count(plan.instruction.index + 1)} of ${format.count(instructions.length)}`;
  });
  const back = button("‹", () => plan.step(-1), { "aria-label": "Previous instruction" });
  const on = button("›", () => plan.step(1), { "aria-label": "Next instruction" });
  return el("div", { class: "bar" }, back, on, play, slider, place);
}

function visitor(chart) {
  const visit = ({ target }) => {
    const [, x, y] = /^[\s(]*(\d+)[\s,;x]+(\d+)[\s)]*$/.exec(target.value) ?? [];
    const pe = { x: Number(x), y: Number(y) };
    const { wafer } = chart.camera;
    target.setCustomValidity(
      encloses(wafer, pe) ? "" : `Give x, y from 0, 0 to ${wafer.width - 1}, ${wafer.height - 1}`,
    );
    if (target.reportValidity()) chart.visit(pe);
  };
  return el("input", {
    id: "goto",
    type: "text",
    placeholder: "Go to x, y",
    "aria-label": "Go to the PE at x, y",
    onchange: visit,
  });
}

export function waferView(plan) {
  const chart = new WaferChart(
    plan,
    { id: "wafer", "aria-label": "The wafer's PEs" },
    "x across and y down, in PEs; the strip above is the ports",
  );
  const { width, height } = plan.report.rectangle;
  const charts = Math.max(width, height) > MOST_PES_WITHOUT_CLOSE_UP ? [chart, closeUp(plan)] : [chart];
  const repaint = () => {
    for (const { surface } of charts) surface.repaint();
  };
  const layers = layersOf(plan);
  const key = el("div", { id: "key" });
  const show = (layer) => {
    for (const each of charts) each.layer = layer;
    for (const [index, choice] of choices.entries()) choice.setAttribute("aria-pressed", layers[index] === layer);
    fill(key, layer.legend(repaint));
    repaint();
  };
  const choices = layers.map((layer) => button(layer.title, () => show(layer)));
  chart.layer = layers[plan.isTimed ? 0 : 1];
  plan.follow(() => show(chart.layer));

  const zoom = [
    button("−", () => chart.surface.zoomBy(-1), { "aria-label": "Zoom out of the wafer" }),
    button("+", () => chart.surface.zoomBy(1), { "aria-label": "Zoom into the wafer" }),
    button("Rectangle", () => chart.fit()),
    button("Whole wafer", () => chart.fit(chart.camera.wafer)),
  ];
  return card(
    null,
    {},
    el("div", { class: "bar" }, el("h2", { class: "grow" }, "Wafer"), choices),
    el("div", { class: "bar" }, zoom, visitor(chart), chart.readout),
    el(
      "div",
      { class: "maps" },
      charts.map(({ surface }) => surface.node),
    ),
    key,
    stepper(plan),
  );
}
