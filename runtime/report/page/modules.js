// The table of modules. A row shows its main kernel, and opens into all its distinct kernels and movements.
import { breakable, button, card, choosable, el, faint, fill, legend, shares } from "report/dom.js";
import * as format from "report/format.js";
import { sum } from "report/plan.js";

const PARTS = [
  ["blue", "compute_cycles", "compute"],
  ["orange", "collective_cycles", "collectives"],
  ["red", "stream_cycles", "waits for streams"],
  ["grey", "off_wafer_cycles", "off wafer"],
];
const SUMMED = ["exposed_cycles", "lower_bound_cycles", "simulated_cycles", "stall_cycles"];

function describeSplit({ split }, layout) {
  const along = (axis) => (split[axis] ? `${axis} ${split[axis]}: ${layout[axis].extents.join("×")}` : `${axis} -`);
  return split ? `${along("x")}\n${along("y")}` : "off wafer";
}

/** An entry is a module's or a group's figures, with `name` and the instruction that stands for it as `main`. */
function columnsOf({ report, isTimed }) {
  const figure = (title, key, show) => ({ title, key, style: "number", value: (entry) => entry[key], show });
  const text = (title, value, style) => ({ title, style, value: ({ main }) => (main && value(main)) ?? "" });
  const most = Math.max(...report.modules.map((module) => module.exposed_cycles));
  const bar = (entry) => "instances" in entry && shares(PARTS.map(([hue, key]) => [hue, entry[key] / most]));
  return [
    { title: "Module", style: "name", value: ({ name }) => name },
    isTimed && figure("Share of step", "step_seconds", (time) => format.share(time / report.estimate.step_seconds)),
    isTimed && { title: "Time by cause", value: (entry) => entry.exposed_cycles, render: bar },
    isTimed && figure("Cycles", "exposed_cycles", format.roughly),
    isTimed && figure("Lower bound", "lower_bound_cycles", format.roughly),
    report.simulated_pes && figure("Counted", "simulated_cycles", format.roughly),
    report.simulated_pes && figure("Stalled", "stall_cycles", format.roughly),
    figure("Bytes at peak", "peak_bytes_per_pe", format.count),
    text("Shapes", (main) => (main.shapes ? format.shapes(main.shapes) : main.tensor)),
    text("Layout", (main) => main.einsum && describeSplit(main, report.layouts[main.layout]), "whole"),
    { title: "PEs", style: "number", value: ({ main }) => main?.pes, show: format.count },
    report.kernels.some(({ source }) => source) && text("Source", ({ source }) => source?.split("/").at(-1)),
    text("Why this layout", ({ why }) => why, "reason"),
  ].filter(Boolean);
}

/** Instructions that are the same in each layer, as one entry each. */
function groupsOf(instructions) {
  const identity = ({ kind, op, backward, shapes, tensor, split }) =>
    JSON.stringify([kind, op, backward, shapes ?? tensor.slice(tensor.lastIndexOf("(")), split]);
  return [...Map.groupBy(instructions, identity).values()].map((members) => {
    const [main] = members;
    const totals = SUMMED.filter((key) => key in main).map((key) => [key, sum(members, (member) => member[key])]);
    const name = `${main.backward ? "backward " : ""}${main.kind}: ${format.ops(main.op)}`;
    return { ...Object.fromEntries(totals), name, main, members, count: members.length };
  });
}

class ModuleTable {
  #open = new Set();
  #rows = new Map();

  constructor(plan) {
    this.plan = plan;
    this.columns = columnsOf(plan);
    this.order = { column: this.columns[1], sign: -1 };
    const byRow = Map.groupBy(plan.instructions, ({ row }) => row);
    this.entries = plan.report.modules.map((module, row) => {
      const members = byRow.get(row) ?? [];
      const main = module.main_kernel === null ? members[0] : plan.at(module.main_kernel);
      return { ...module, row, main, members, count: module.instances };
    });
    this.search = el("input", {
      id: "search",
      type: "search",
      placeholder: "Search modules, ops, shapes",
      "aria-label": "Search the modules",
      size: 32,
      oninput: () => this.#fill(),
    });
    this.heads = this.columns.map((column) =>
      el(
        "th",
        { class: column.style, scope: "col" },
        button(column.title, () => this.#sortBy(column)),
      ),
    );
    this.body = el("tbody");
    this.foot = el("tfoot");
    const head = el("thead", {}, el("tr", {}, this.heads));
    this.node = el("div", { class: "scroll tall" }, el("table", { id: "modules" }, head, this.body, this.foot));
    this.#fill();
    plan.follow(() => this.#markSelection());
  }

  #sortBy(column) {
    const first = typeof column.value(this.entries[0]) === "string" ? 1 : -1;
    this.order = { column, sign: column === this.order.column ? -this.order.sign : first };
    this.#fill();
  }

  #sorted(entries, { column, sign }) {
    const compare = (a, b) =>
      typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : (a ?? 0) - (b ?? 0);
    return entries.toSorted((a, b) => sign * compare(column.value(a), column.value(b)));
  }

  /** Every word has to be somewhere in it: in a layer's own name, an op, a shape or a line. */
  #matches(entry) {
    const words = this.search.value.toLowerCase().replaceAll("×", "x").split(/\s+/).filter(Boolean);
    if (words.length === 0) return true;
    // The optimizer's kernels carry the names of all layers.
    const factsOf = ({ index, module, op, kind, shapes, source }) => [
      index < this.plan.placed.length ? module : "",
      op,
      kind,
      shapes,
      source,
    ];
    entry.text ??= [entry.name, ...new Set(entry.members.flatMap(factsOf))].join("\n").toLowerCase();
    return words.every((word) => entry.text.includes(word));
  }

  #fill() {
    const shown = this.#sorted(
      this.entries.filter((entry) => this.#matches(entry)),
      this.order,
    );
    // A group has only some of a module's figures.
    const isOfGroups = !this.order.column.key || SUMMED.includes(this.order.column.key);
    const groupOrder = isOfGroups ? this.order : { column: { value: (group) => group.exposed_cycles }, sign: -1 };
    const entries = shown.flatMap((entry) => [
      entry,
      ...(this.#open.has(entry) ? this.#sorted(groupsOf(entry.members), groupOrder) : []),
    ]);
    this.#rows = new Map(entries.map((entry, index) => [entry, this.#rowOf(entry, index === 0)]));
    fill(this.body, [...this.#rows.values()]);
    const total = ({ key, show, style }, index) => {
      const value = key && sum(shown, (entry) => entry[key] ?? 0);
      const text = index === 0 ? `${shown.length} of ${this.entries.length} modules` : key && show(value);
      return el("td", { class: style, "data-key": key, "data-total": value }, text);
    };
    fill(this.foot, el("tr", {}, this.columns.map(total)));
    for (const [index, head] of this.heads.entries())
      head.setAttribute(
        "aria-sort",
        this.columns[index] !== this.order.column ? "none" : this.order.sign > 0 ? "ascending" : "descending",
      );
    this.#markSelection();
  }

  #rowOf(entry, isTabStop) {
    const isModule = "row" in entry;
    const toggle = (event) => {
      event.stopPropagation();
      if (!this.#open.delete(entry)) this.#open.add(entry);
      this.#fill();
      this.#rows.get(entry).focus({ preventScroll: true });
    };
    const isOpen = this.#open.has(entry);
    const opener =
      isModule &&
      button(isOpen ? "▾" : "▸", toggle, { tabindex: -1, "aria-label": "Its kernels", "aria-expanded": isOpen });
    const cells = this.columns.map(({ value, show, render, style }, index) => {
      if (index === 0)
        return el(
          "td",
          { class: style },
          opener,
          breakable(entry.name),
          entry.count > 1 && faint(`\u00a0×${entry.count}`),
        );
      const content = value(entry);
      return el("td", { class: style }, render?.(entry) ?? (show && content !== undefined ? show(content) : content));
    });
    const onkeydown = (event) => isModule && event.key === (isOpen ? "ArrowLeft" : "ArrowRight") && toggle(event);
    const choose = () => this.plan.select(entry.main ? { instruction: entry.main } : { row: entry.row });
    return choosable(el("tr", { class: isModule ? null : "detail", onkeydown }, cells), choose, isTabStop);
  }

  #markSelection() {
    for (const [entry, row] of this.#rows) {
      const isCurrent = "row" in entry ? entry.row === this.plan.row : entry.members.includes(this.plan.instruction);
      const isNew = isCurrent && row.getAttribute("aria-current") === "false";
      row.setAttribute("aria-current", isCurrent);
      const offset = row.offsetTop - this.node.scrollTop;
      if (isNew && (offset < 0 || offset > this.node.clientHeight - 2 * row.offsetHeight))
        this.node.scrollTop = row.offsetTop - this.node.clientHeight / 2;
    }
  }
}

export function modulesView(plan) {
  const modules = new ModuleTable(plan);
  const key = plan.isTimed && legend(PARTS.map(([hue, , name]) => [hue, name]));
  return card(
    null,
    {},
    el("div", { class: "bar" }, el("h2", { class: "grow" }, "Modules"), key, modules.search),
    modules.node,
    faint(
      "Repeated layers are folded and added up. Shapes and layout are those of a row's main kernel; letters are the dimensions of its einsum.",
      plan.isTimed &&
        " Cycles are those of one batch. The lower bound gives each PE an equal share, with no set-up and no movement.",
    ),
  );
}
