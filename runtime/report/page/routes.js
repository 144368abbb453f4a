// The links that the selected instruction's data crosses, by the colours of the fabric that carry it.
import { hue, stroke } from "report/canvas.js";
import { el, faint, swatch } from "report/dom.js";
import { DIRECTIONS, flowsOf, PORT_ROWS } from "report/heat.js";

const HUES = ["orange", "green", "pink", "blue", "red", "sky"];
const DASHES = [[], [7, 3], [2, 3], [10, 3, 2, 3], [4, 4], [1, 5]];
const LINE_SPACING_PIXELS = 44;
const ARROW_SPACING_PIXELS = 60;

export class RouteLayer {
  title = "Routes";
  #hidden = new Set();

  constructor(plan) {
    this.plan = plan;
    /** The sets of colours that are dealt out together, each with a style of its own. */
    this.lanes = [...new Set(plan.report.routes.flat().map(({ colors }) => colors.join(", ")))].sort();
  }

  /** By lane. */
  get #flows() {
    const { report, instruction } = this.plan;
    const flows = this.plan
      .movementsOf(instruction)
      .flatMap((movement) =>
        flowsOf(report, [movement]).map((flow) => ({ ...flow, kind: flow.reduces ? "reduce" : movement.kind })),
      );
    return Map.groupBy(flows, ({ colors }) => this.lanes.indexOf(colors.join(", ")));
  }

  paint(context, camera) {
    const lanes = [...this.#flows].filter(([lane]) => !this.#hidden.has(lane));
    const { rectangle } = this.plan.report;
    const area = camera.visible({ ...rectangle, y: -PORT_ROWS, height: rectangle.y + rectangle.height + PORT_ROWS });
    const gap = Math.min(9, Math.max(camera.scale, LINE_SPACING_PIXELS) / (2 * lanes.length + 2));
    lanes.forEach(([lane, flows], slot) => {
      const pen = { context, camera, color: hue(HUES[lane % HUES.length]), dash: DASHES[lane % DASHES.length] };
      for (const [direction, alike] of Map.groupBy(flows, (flow) => flow.direction))
        paintDirection(pen, area, DIRECTIONS[direction], alike, (slot + 0.5) * gap);
    });
  }

  legend(repaint) {
    const toggle = (lane) => {
      if (!this.#hidden.delete(lane)) this.#hidden.add(lane);
      repaint();
    };
    const entries = [...this.#flows].map(([lane, flows]) => {
      const colors = this.lanes[lane];
      const name = colors ? `colour${colors.includes(",") ? "s" : ""} ${colors}` : "no colour (the wafer has too few)";
      const box = el("input", {
        type: "checkbox",
        checked: this.#hidden.has(lane) ? null : "",
        onchange: () => toggle(lane),
      });
      const kinds = [...new Set(flows.map(({ kind }) => kind))].join(", ");
      return el("label", {}, box, swatch(HUES[lane % HUES.length]), `${name}: ${kinds}`);
    });
    if (entries.length === 0) return faint("Nothing crosses a link for this instruction.");
    return [
      el("div", { class: "legend" }, entries),
      faint("The links that carry this instruction's tensors. From afar, one line stands for its neighbours."),
    ];
  }

  textAt() {
    return "";
  }
}

/** Of each few neighbouring lines, draws the first that carries anything. */
function paintDirection(pen, area, [dx, dy], flows, offsetPixels) {
  const [firstLine, lines, first, length] = dx
    ? [area.y, area.height, area.x, area.width]
    : [area.x, area.width, area.y, area.height];
  const [across, along] = dx ? ["rows", "columns"] : ["columns", "rows"];
  const forwards = dx + dy;
  const stride = Math.ceil(LINE_SPACING_PIXELS / pen.camera.scale);
  const portY = pen.camera.pixelY(0) - pen.camera.portPixels;
  let lastGroup = null;
  for (let line = firstLine - (Math.max(0, firstLine) % stride); line < firstLine + lines; ++line) {
    const onLine = flows.filter((flow) => flow[across](line) > 0);
    if (onLine.length === 0 || Math.floor(line / stride) === lastGroup) continue;
    lastGroup = Math.floor(line / stride);
    const pixelOf = (position) => {
      const [x, y] = dx ? [position, line] : [line, position];
      return [
        pen.camera.pixelX(x + 0.5) + dy * offsetPixels,
        Math.max(portY, pen.camera.pixelY(y + 0.5)) + dx * offsetPixels,
      ];
    };
    let start = null;
    for (let position = first - 1; position <= first + length + 1; ++position) {
      const carries = position <= first + length && onLine.some((flow) => flow[along](position) > 0);
      if (carries) start ??= position;
      if (carries || start === null) continue;
      const [from, to] = forwards > 0 ? [start, position] : [position - 1, start - 1];
      paintArrow(pen, pixelOf(from), pixelOf(to), Math.abs(to - from), [dx, dy]);
      start = null;
    }
  }
}

function paintArrow({ context, color, dash }, from, to, links, [dx, dy]) {
  stroke(context, color, [from, to], { width: 2, dash });
  const pixels = Math.hypot(to[0] - from[0], to[1] - from[1]);
  const heads = pixels < 8 ? 0 : Math.min(links, Math.ceil(pixels / ARROW_SPACING_PIXELS));
  context.fillStyle = color;
  for (let head = 0; head < heads; ++head) {
    const distance = ((head + 0.5) / heads) * pixels;
    const [x, y] = [from[0] + dx * distance, from[1] + dy * distance];
    context.beginPath();
    context.moveTo(x + 5 * dx, y + 5 * dy);
    context.lineTo(x - 4 * dx - 4 * dy, y - 4 * dy - 4 * dx);
    context.lineTo(x - 4 * dx + 4 * dy, y - 4 * dy + 4 * dx);
    context.fill();
  }
}
