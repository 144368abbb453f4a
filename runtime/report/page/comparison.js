// How a report differs from a baseline, as `waferloom report --diff` worked it out.
import { breakable, card, el, faint, shares, table } from "report/dom.js";
import * as format from "report/format.js";

function describeChange({ change, sense, differs }) {
  if (!change) return differs ? "changed" : "";
  const text = `${change > 0 ? "+" : "−"}${(100 * Math.abs(change)).toFixed(1)}%`;
  if (sense === 0) return text;
  return change * sense > 0
    ? el("span", { class: "good" }, `${text}, better`)
    : el("span", { class: "bad" }, `${text}, worse`);
}

function figureTable(figures) {
  const side = (title, key) => ({
    title,
    style: "number",
    cell: (figure) => (figure.differs ? figure[key] : faint(figure[key])),
  });
  const columns = [
    { title: "Figure", cell: ({ name }) => name },
    side("Baseline", "baseline"),
    side("This", "value"),
    { title: "Change", style: "number", cell: describeChange },
  ];
  return table(columns, figures);
}

function moduleTable({ modules, modules_by: key }) {
  const show = key === "step_seconds" ? format.seconds : format.count;
  const most = Math.abs(modules[0].change) || 1;
  const side = (title, name) => ({
    title,
    style: "number",
    cell: (row) => (row[name][key] === null ? "-" : show(row[name][key])),
  });
  const bar = ({ change }) => {
    const half = Math.abs(change) / most / 2;
    return shares([
      [null, change < 0 ? 0.5 - half : 0.5],
      [change < 0 ? "blue" : "red", half],
    ]);
  };
  const splits = ({ baseline, value }) =>
    baseline.split === value.split ? faint("same") : `${baseline.split ?? "-"} → ${value.split ?? "-"}`;
  const columns = [
    { title: "Module", style: "name", cell: ({ name }) => breakable(name) },
    side("Baseline", "baseline"),
    side("This", "value"),
    { title: "Change", style: "number", cell: ({ change }) => `${change < 0 ? "−" : "+"}${show(Math.abs(change))}` },
    { title: "Less, more", cell: bar },
    { title: "Main layout", cell: splits },
  ];
  return el("div", { class: "scroll tall" }, table(columns, modules));
}

export function comparisonView(comparison, baseline) {
  const measure = comparison.modules_by === "step_seconds" ? "simulated time per step" : "bytes per PE at the peak";
  return [
    card(null, {}, el("h1", {}, "Changes from the baseline"), el("p", { class: "faint reason" }, baseline)),
    el(
      "div",
      { id: "comparison", class: "columns" },
      card(
        `Modules, by ${measure}`,
        {},
        comparison.modules.length > 0 ? moduleTable(comparison) : faint("No module differs."),
      ),
      card("Figures", {}, figureTable(comparison.figures)),
    ),
  ];
}
