// A canvas that stays sharp, follows its size and the theme, and turns mouse and keys into pans, zooms and picks.
import { el, showTooltip } from "report/dom.js";

const FONT = "Inter, system-ui, sans-serif";
const ZOOM_STEP = 1.6;
const DRAG_PIXELS = 4;

export function hue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function label(context, text, x, y, { color = hue("faint"), align = "left", size = 11 } = {}) {
  context.font = `${size}px ${FONT}`;
  context.fillStyle = color;
  context.textAlign = align;
  context.textBaseline = "middle";
  context.fillText(text, x, y);
}

export function stroke(context, color, points, { width = 1, dash = [] } = {}) {
  context.strokeStyle = color;
  context.lineWidth = width;
  context.setLineDash(dash);
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
  context.setLineDash([]);
}

export class Surface {
  width = 0;
  height = 0;
  #isDue = false;

  /**
   * A chart has `paint(context, width, height)`. It may have `describe(x, y)` for a tooltip and `keys`, and for a
   * view that moves, `pan(dx, dy)`, `zoom(factor, x, y)`, `fit()` and `pick(x, y)`. `signal` ends its listening.
   */
  constructor(chart, attributes, signal) {
    this.chart = chart;
    this.node = el("canvas", { role: "img", ...attributes });
    const observer = new ResizeObserver(([{ contentRect }]) => {
      [this.width, this.height] = [contentRect.width, contentRect.height];
      this.#paint();
    });
    observer.observe(this.node);
    signal.addEventListener("abort", () => observer.disconnect());
    addEventListener("themechange", () => this.repaint(), { signal });
    this.node.addEventListener("pointerleave", (event) => showTooltip(event, ""));
    this.node.addEventListener("pointermove", (event) => {
      showTooltip(event, event.buttons ? "" : chart.describe?.(...this.#pixelOf(event)));
    });
    if (chart.pan) this.#listenForMoves();
  }

  repaint() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => this.#paint());
  }

  zoomBy(steps) {
    this.chart.zoom(ZOOM_STEP ** steps, this.width / 2, this.height / 2);
  }

  /** A wheel's `offsetX` is rounded and a pointer's is not, and one pixel may be several PEs. */
  #pixelOf({ clientX, clientY }) {
    const { left, top } = this.node.getBoundingClientRect();
    return [Math.floor(clientX) - left, Math.floor(clientY) - top];
  }

  #paint() {
    this.#isDue = false;
    if (this.width === 0) return;
    this.node.width = Math.round(this.width * devicePixelRatio);
    this.node.height = Math.round(this.height * devicePixelRatio);
    const context = this.node.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.chart.paint(context, this.width, this.height);
  }

  #listenForMoves() {
    const { node, chart } = this;
    let drag = null;
    node.tabIndex = 0;
    node.addEventListener("pointerdown", (event) => {
      node.setPointerCapture(event.pointerId);
      drag = { x: event.clientX, y: event.clientY, hasMoved: false };
    });
    node.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
      if (!drag || (!drag.hasMoved && Math.hypot(x - drag.x, y - drag.y) < DRAG_PIXELS)) return;
      chart.pan(x - drag.x, y - drag.y);
      drag = { x, y, hasMoved: true };
    });
    node.addEventListener("pointerup", (event) => {
      if (drag && !drag.hasMoved) chart.pick(...this.#pixelOf(event));
    });
    node.addEventListener("lostpointercapture", () => {
      drag = null;
    });
    node.addEventListener("dblclick", (event) => chart.zoom(ZOOM_STEP ** 2, ...this.#pixelOf(event)));
    // A wheel that only passes over the chart goes on scrolling the page.
    const onWheel = (event) => {
      if (!event.ctrlKey && document.activeElement !== node) return;
      event.preventDefault();
      chart.zoom(ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 100)), ...this.#pixelOf(event));
    };
    node.addEventListener("wheel", onWheel, { passive: false });
    node.addEventListener("keydown", (event) => {
      const zoomIn = () => this.zoomBy(1);
      const action = { "+": zoomIn, "=": zoomIn, "-": () => this.zoomBy(-1), 0: () => chart.fit(), ...chart.keys }[
        event.key
      ];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    });
  }
}
