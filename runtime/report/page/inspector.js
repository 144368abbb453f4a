// All that is known of the selected instruction, and of the selected PE at that instruction.
import { breakable, card, definitions, el, faint, fill, legend, shares, swatch, table } from "report/dom.js";
import * as format from "report/format.js";
import { countAt, DIRECTIONS, flowsOf } from "report/heat.js";
import { describeRun, fullnessAt } from "report/layout.js";
import { encloses, KIND_HUES, sum } from "report/plan.js";

function describeTime(instruction) {
  const { estimated_cycles: own, exposed_cycles: exposed, lower_bound_cycles: least } = instruction;
  if (own === undefined) return null;
  const rest = least === undefined ? `${format.count(exposed)} not hidden` : `at least ${format.count(least)}`;
  return `${format.counted(own, "cycle")}; ${rest}`;
}

function describeInstruction(instruction, systems) {
  const { rectangle, simulated_cycles: counted } = instruction;
  const runs = [format.counted(instruction.rounds, "round")];
  if (instruction.slices > 1) runs.push(`${format.count(instruction.slices)} slices`);
  return [
    el("h2", {}, `Selected ${instruction.kind}${instruction.backward ? ", backward pass" : ""}`),
    definitions([
      ["Module", breakable(format.moduleName(instruction))],
      ["Op", format.ops(instruction.op)],
      ["Source", instruction.source && breakable(instruction.source)],
      ["Tensor", instruction.tensor],
      ["Shapes", instruction.shapes && format.shapes(instruction.shapes)],
      ["Layout", instruction.einsum && `${format.shapes(instruction.einsum)}; ${format.split(instruction)}`],
      ["Why", instruction.why],
      ["PEs", rectangle && `${format.count(instruction.pes)} with work of their own, of ${format.gridSize(rectangle)}`],
      ["Runs in", runs.join(" of ") + (systems > 1 ? `, over ${systems} systems; cycles are the busiest one's` : "")],
      ["Estimated", describeTime(instruction)],
      [
        "Counted",
        counted !== undefined &&
          `${format.counted(counted, "cycle")}${instruction.reads ? " on the average PE" : ""}, ${format.count(instruction.stall_cycles)} stalled`,
      ],
    ]),
  ];
}

/** To scale, from address 0 to the end of SRAM or of the plan. */
function memoryMap(sram, tensors) {
  const end = Math.max(sram.limit_bytes_per_pe, sram.peak_bytes_per_pe);
  const parts = [[KIND_HUES.code, sram.code_bytes_per_pe / end]];
  let address = sram.code_bytes_per_pe;
  for (const tensor of tensors) {
    parts.push([null, (tensor.address - address) / end], [KIND_HUES[tensor.kind], tensor.bytes_per_pe / end]);
    address = tensor.address + tensor.bytes_per_pe;
  }
  const limit = sram.limit_bytes_per_pe;
  const ruler = el(
    "div",
    { class: "bar faint" },
    el("span", { class: "grow" }, "address 0"),
    end > limit ? `${format.count(end)} B; SRAM ends at ${format.count(limit)} B` : `${format.count(end)} B`,
  );
  const overflow =
    end > limit &&
    shares([
      [null, limit / end],
      ["ink", 1 - limit / end],
    ]);
  if (overflow) Object.assign(overflow.style, { height: "3px", background: "none" });
  return el("div", {}, shares(parts), overflow, ruler);
}

/** For a tensor that passes through in slices. */
function describeWindow({ window, type }) {
  if (!window) return "";
  const whole = type.split("x").map(Number);
  const cuts = window.extents.flatMap((extent, dim) => (extent < whole[dim] ? `dim ${dim}: ${extent} at a time` : []));
  return [...cuts, ...(window.slots > 1 ? [`${window.slots} slots`] : [])].join(", ");
}

function describeLinks(plan, flows) {
  const { report, pe } = plan;
  const list = (wavelets) =>
    Object.keys(DIRECTIONS)
      .map((direction) => `${direction} ${format.roughly(wavelets(direction))}`)
      .join(", ");
  const estimate = (direction) =>
    sum(flows, (flow) => (flow.direction === direction ? flow.weight * flow.columns(pe.x) * flow.rows(pe.y) : 0));
  const counts = report.simulated_pes?.wavelets;
  return definitions([
    ["Wavelets out", plan.isTimed && `${list(estimate)} in a batch, estimated`],
    ["Counted", counts && list((direction) => countAt(report, counts[direction], pe))],
  ]);
}

function describePe(plan, flows) {
  const { report, pe, instruction } = plan;
  const title = `PE (${pe.x}, ${pe.y})`;
  if (!encloses(report.rectangle, pe))
    return [el("h2", {}, title), faint("It lies outside the rectangle, and has no part in this step.")];
  if (report.pipeline?.stages.every(({ rectangle }) => !encloses(rectangle, pe)))
    return [
      el("h2", {}, title),
      faint("It lies in no stage, and only passes wavelets on."),
      describeLinks(plan, flows),
    ];

  const bytesHere = (tensor) => Math.round(tensor.bytes_per_pe * fullnessAt(report.layouts[tensor.layout], pe));
  const tensors = plan.tensorsOn(pe, instruction).sort((a, b) => a.address - b.address);
  const operands = [...(instruction.reads ?? []), ...(instruction.writes ?? [])].map(
    (number) => report.tensors[number],
  );
  const tileOf = (tensor) => {
    const layout = report.layouts[tensor.layout];
    if (bytesHere(tensor) === 0) return "nothing";
    const runs = ["x", "y"]
      .filter((name) => layout[name].dims.length > 0)
      .map((name) => `dim ${layout[name].dims}: ${describeRun(layout[name], pe[name])}`);
    const lines = [...runs, describeWindow(tensor)].filter(Boolean);
    if (lines.length === 0) lines.push("all of it");
    if (layout.x.partial || layout.y.partial) lines.push("partial");
    return lines.map((line) => el("div", {}, line));
  };
  const nameOf = (tensor) => [
    swatch(KIND_HUES[tensor.kind]),
    el(
      operands.includes(tensor) ? "strong" : "span",
      { title: `${tensor.kind}: ${tensor.name} in ${format.moduleName(tensor)}` },
      format.shapes(tensor.type),
    ),
  ];
  const columns = [
    { title: "Address", style: "number", cell: ({ address }) => format.count(address) },
    { title: "Tensor (operands in bold)", cell: nameOf },
    { title: "Its tile", style: "whole", cell: tileOf },
    { title: "Bytes", style: "number", cell: (tensor) => format.count(bytesHere(tensor)) },
  ];
  const used = report.sram.code_bytes_per_pe + sum(tensors, bytesHere);
  const inOrder = [...new Set([...operands.filter((operand) => tensors.includes(operand)), ...tensors])];
  return [
    el(
      "div",
      { class: "bar" },
      el("h2", { class: "grow" }, title),
      el("span", { id: "pe-bytes", class: "faint" }, `${format.count(used)} bytes in use`),
    ),
    memoryMap(report.sram, tensors),
    legend(Object.entries(KIND_HUES).map(([kind, hue]) => [hue, kind])),
    describeLinks(plan, flows),
    el(
      "div",
      { id: "tiles", class: "scroll" },
      table(columns, inOrder, (tensor) => plan.select({ instruction: plan.at(tensor.live[0]) })),
    ),
  ];
}

export function inspectorView(plan) {
  const instruction = card(null, { id: "instruction" });
  const pe = card(null, { id: "pe" });
  const flows = plan.isTimed ? flowsOf(plan.report, plan.report.movements) : [];
  plan.follow(() => {
    fill(instruction, describeInstruction(plan.instruction, plan.report.num_csx));
    fill(pe, describePe(plan, flows));
  });
  return el("div", { class: "stack" }, instruction, pe);
}
