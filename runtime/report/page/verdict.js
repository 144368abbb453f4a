// The answer first: whether it fits, how fast it is, what bounds it and what to change.
import { card, el, faint, legend, shares, table } from "report/dom.js";
import * as format from "report/format.js";

const DOES_NOT_FIT = 4;
const STEP_PARTS = {
  compute: ["blue", "compute"],
  collectives: ["orange", "collectives"],
  streams: ["red", "waits for streams"],
  idle: ["green", "idle stages"],
  tree: ["pink", "summing over systems"],
  off_wafer: ["grey", "off wafer"],
  fixed: ["sky", "fixed cost"],
};

const figure = (name, value, note, attributes = {}) =>
  el("div", attributes, faint(name), el("strong", {}, value), faint(note));

function placementFigures(report) {
  const { sram, rectangle, wafer } = report;
  const batch = `of ${format.counted(report.batch_size, "sample")}${report.num_csx > 1 ? `, on ${report.num_csx} systems` : ""}`;
  return [
    figure("Micro-batch", format.count(report.micro_batch_size), batch),
    figure(
      "SRAM per PE",
      format.share(sram.peak_bytes_per_pe / sram.limit_bytes_per_pe),
      `${format.count(sram.peak_bytes_per_pe)} of ${format.count(sram.limit_bytes_per_pe)} B`,
      { class: report.fits ? null : "bad" },
    ),
    figure("Rectangle", format.gridSize(rectangle), `of ${format.gridSize(wafer)} PEs`),
  ];
}

function remarks(report) {
  const { estimate, sram_savings: savings, external_memory: external } = report;
  const idleSystems = report.num_csx - Math.ceil(report.batch_size / report.micro_batch_size);
  const facts = [
    estimate.error
      ? `The estimate is up to ${format.share(estimate.error.relative)} off, ${estimate.error.basis}.`
      : `The error is not known: ${estimate.why_unchecked}.`,
    report.why_strategy && `Auto chose ${format.words(report.strategy)}: ${report.why_strategy}.`,
    idleSystems > 0 && `There are too few micro-batches: ${idleSystems} of the ${report.num_csx} systems have none.`,
    report.wafer.unvalidated && "The wafer's values are unvalidated.",
    estimate.run_seconds !== null &&
      `${format.counted(estimate.run_steps, "step")}: ${format.duration(estimate.run_seconds)}.`,
    savings.recomputed_share >= 0.005 && `${format.share(savings.recomputed_share)} more products are recomputed.`,
    savings.spilled_bytes > 0 && `${format.bytes(savings.spilled_bytes)} of activations spill for each batch.`,
    `External memory holds ${format.bytes(external.bytes)}.`,
    report.why_unsplit && `The batch cannot be split, since ${report.why_unsplit}.`,
  ];
  return el("p", { class: "faint" }, facts.filter(Boolean).join(" "));
}

function fitting(report, graph) {
  const { estimate } = report;
  const parts = Object.entries(STEP_PARTS)
    .map(([key, [hue, name]]) => ({ hue, name, share: estimate.seconds[key] / estimate.step_seconds }))
    .filter(({ share }) => share > 0);
  const band = estimate.error
    ? `${estimate.error.samples_per_second.map(format.rate).join(" to ")} on hardware`
    : "error not known";
  return [
    el(
      "h1",
      {},
      el("span", { class: "good" }, "✓ "),
      `${graph} fits on ${report.wafer.name}${report.pipeline ? " as a pipeline" : ""}, bound by ${format.words(estimate.bound_by)}`,
    ),
    el(
      "div",
      { class: "figures" },
      figure("Samples/s, simulated", format.rate(estimate.samples_per_second), band),
      figure(
        "Step",
        format.seconds(estimate.step_seconds),
        `${format.share(estimate.utilization)} of peak, ${report.precision}`,
      ),
      placementFigures(report),
    ),
    shares(parts.map(({ hue, share }) => [hue, share])),
    legend(parts.map(({ hue, name, share }) => [hue, `${name} ${format.share(share)}`])),
    remarks(report),
  ];
}

function failing(report, graph) {
  const grid = report.rectangle ? `${format.gridSize(report.rectangle)} PEs of ` : "";
  const outcome = report.exit_status === DOES_NOT_FIT ? "does not fit on" : "did not compile for";
  return [
    el("h1", {}, el("span", { class: "bad" }, "✕ "), `${graph} ${outcome} ${grid}${report.wafer.name}`),
    report.sram && el("div", { class: "figures" }, placementFigures(report)),
    el("p", { class: "reason" }, report.reason),
    report.sram && faint("Below is the plan that came nearest. It cannot run, so it has no times."),
  ];
}

function trials(report) {
  const isChosen = ({ size, fits }) => fits && size === report.micro_batch_size;
  const columns = [
    {
      title: "Micro-batches tried",
      cell: (trial) => `${format.count(trial.size)}${isChosen(trial) ? " (chosen)" : ""}`,
    },
    { title: "SRAM, bytes per PE", style: "number", cell: (trial) => format.count(trial.peak_bytes_per_pe) },
    {
      title: "Samples/s",
      style: "number",
      cell: (trial) => (trial.fits ? format.rate(trial.samples_per_second) : "does not fit"),
    },
  ];
  return (
    report.micro_batch_trials.length > 1 &&
    el("div", { class: "scroll short" }, table(columns, report.micro_batch_trials))
  );
}

export function verdictView(report, graph) {
  const verdict = card(null, { id: "verdict" }, report.fits ? fitting(report, graph) : failing(report, graph));
  if (!report.fits && report.advice.length === 0) return verdict;
  const item = ({ text, setting }) => el("li", {}, el("p", {}, text), setting && el("code", {}, setting));
  const advice =
    report.advice.length > 0
      ? el("ul", { class: "advice" }, report.advice.map(item))
      : faint("No setting that was priced gains 2% or more.");
  return el("div", { class: "columns" }, verdict, card("What to change", { id: "advice" }, advice, trials(report)));
}
