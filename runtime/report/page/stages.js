// A pipeline's floor plan, and each stage's rates beside it.
import { breakable, card, el, faint, legend, shares, table } from "report/dom.js";
import * as format from "report/format.js";

const PLAN_UNITS = 400;
const LABEL_UNITS = 11;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function nameOf({ first_module: first, last_module: last }) {
  if (first === last) return format.moduleName({ module: first });
  const parts = last.split(".");
  const common = first.split(".").findIndex((part, index) => part !== parts[index]);
  return `${first} to ${common > 0 ? `.${parts.slice(common).join(".")}` : last}`;
}

function floorPlan({ rectangle: all, pipeline }, choose) {
  const scale = PLAN_UNITS / Math.max(all.width, all.height);
  const boxes = pipeline.stages.map(({ rectangle: { x, y, width, height } }) => ({
    x: (x - all.x) * scale,
    y: (y - all.y) * scale,
    width: width * scale,
    height: height * scale,
  }));
  const centres = boxes.map(({ x, y, width, height }) => [x + width / 2, y + height / 2]);
  const tiles = boxes.map((box, number) => {
    const tile = svg(
      "rect",
      { ...box, class: number === pipeline.bottleneck ? "stage bottleneck" : "stage" },
      svg("title", {}, `Stage ${number}: ${nameOf(pipeline.stages[number])}`),
    );
    tile.addEventListener("click", () => choose(pipeline.stages[number]));
    return tile;
  });
  const routes = pipeline.transfers
    .filter(({ from, to }) => from !== null && to !== null && from < to)
    .map(({ from, to, columns_first }) => {
      const [x, y] = centres[to];
      return svg("path", { class: "route", d: `M${centres[from]}${columns_first ? `V${y}H${x}` : `H${x}V${y}`}` });
    });
  const labels = boxes
    .map((box, number) => ({ ...box, number }))
    .filter(({ width, height }) => Math.min(width, height) > LABEL_UNITS)
    .map(({ number }) => svg("text", { x: centres[number][0], y: centres[number][1] }, number));
  const frame = { width: all.width * scale, height: all.height * scale };
  const node = svg(
    "svg",
    { id: "floor-plan", viewBox: `0 0 ${frame.width} ${frame.height}`, role: "img", "aria-label": "The stages" },
    svg("rect", { ...frame, class: "unused" }),
    ...tiles,
    ...routes,
    ...labels,
  );
  return { node, tiles };
}

export function stagesView(plan) {
  const { pipeline, sram, wafer, pes_used: active } = plan.report;
  const { stages } = pipeline;
  const slowest = stages[pipeline.bottleneck].samples_per_second;
  const choose = (stage) => {
    const kernels = plan.report.kernels.filter((kernel) => plan.stageOf(kernel) === stage);
    const instruction = kernels.find(({ kind }) => kind !== "map") ?? kernels[0];
    plan.select({ instruction, pe: { x: stage.rectangle.x, y: stage.rectangle.y } });
  };
  const rate = (key) => (stage) => (stage[key] === null ? "-" : format.rate(stage[key]));
  const share = (rate) => (rate === null ? 0 : slowest / rate);
  const columns = [
    { title: "Stage", style: "number", cell: (stage) => format.count(stages.indexOf(stage)) },
    { title: "Layers", cell: (stage) => breakable(nameOf(stage)) },
    { title: "PEs", style: "number whole", cell: (stage) => format.gridSize(stage.rectangle) },
    { title: "Active", style: "number", cell: (stage) => format.count(stage.active_pes) },
    { title: "Compute, samples/s", style: "number", cell: rate("compute_samples_per_second") },
    { title: "Transmission, samples/s", style: "number", cell: rate("transmission_samples_per_second") },
    {
      title: "Share of a tick",
      cell: (stage) =>
        shares([
          [stage === stages[pipeline.bottleneck] ? "red" : "blue", share(stage.compute_samples_per_second)],
          ["orange", share(stage.transmission_samples_per_second)],
        ]),
    },
    { title: "In flight", style: "number", cell: (stage) => format.count(stage.in_flight) },
    {
      title: "SRAM",
      style: "number",
      cell: (stage) => format.share(stage.peak_bytes_per_pe / sram.limit_bytes_per_pe),
    },
  ];
  const { node, tiles } = floorPlan(plan.report, choose);
  plan.follow(() => {
    const selected = plan.stageOf(plan.instruction);
    for (const [number, tile] of tiles.entries()) tile.classList.toggle("selected", stages[number] === selected);
  });
  const facts = [
    `${format.counted(stages.length, "stage")}.`,
    `${format.count(active)} PEs are active, ${format.share(active / wafer.width / wafer.height)} of the wafer.`,
    `The bottleneck is stage ${pipeline.bottleneck}, at ${format.rate(slowest)} samples/s.`,
    `The bubble, in which even that one waits, takes ${format.share(pipeline.bubble)} of the flow.`,
  ];
  return card(
    null,
    { id: "stages" },
    el("div", { class: "bar" }, el("h2", {}, "Pipeline"), el("span", { class: "faint grow" }, facts.join(" "))),
    el("div", { class: "stages" }, node, el("div", { class: "scroll" }, table(columns, stages, choose))),
    legend([
      ["blue", "compute, with the stage's own collectives"],
      ["red", "that of the bottleneck"],
      ["orange", "transmission to and from the stage"],
    ]),
    faint("Lines are the routes of the forward pass. Rates are estimates in simulated time."),
  );
}
