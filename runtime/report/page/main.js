// Unpacks the reports that the page holds, and shows one at a time.
import { StepAxis } from "report/axis.js";
import { comparisonView } from "report/comparison.js";
import { button, card, el, fill } from "report/dom.js";
import { inspectorView } from "report/inspector.js";
import { lossView } from "report/losses.js";
import { memoryView } from "report/memory.js";
import { modulesView } from "report/modules.js";
import { Plan } from "report/plan.js";
import { stagesView } from "report/stages.js";
import { timelineView } from "report/timeline.js";
import { verdictView } from "report/verdict.js";
import { waferView } from "report/wafer.js";

const VERSION = 1;

async function unpack(block) {
  const text = atob(block.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function listenForShortcuts(plan) {
  const shortcuts = {
    "[": () => plan.step(-1),
    "]": () => plan.step(1),
    "/": () => document.getElementById("search").focus(),
  };
  const onKey = (event) => {
    if (!shortcuts[event.key] || event.metaKey || event.target.matches("[type=search], [type=text]")) return;
    event.preventDefault();
    shortcuts[event.key]();
  };
  addEventListener("keydown", onKey, { signal: plan.signal });
}

function planViews(plan) {
  const axis = new StepAxis(plan);
  const wafer = el("div", { class: "columns" }, waferView(plan), inspectorView(plan));
  const memory = memoryView(plan, axis);
  listenForShortcuts(plan);
  const charts = plan.isTimed ? [wafer, timelineView(plan, axis), memory] : [memory, wafer];
  return [plan.report.pipeline && stagesView(plan), ...charts, modulesView(plan)];
}

function failure(title, advice) {
  return card(title, { role: "alert" }, el("p", {}, advice));
}

function reportViews(report, name, signal) {
  if (report.version > VERSION)
    return failure(
      `${name}.json is a report of version ${report.version}`,
      `This page reads version ${VERSION}. Use a newer waferloom.`,
    );
  const hasPlan = "rectangle" in report && report.kernels.length + report.movements.length > 0;
  return [
    verdictView(report, name),
    hasPlan && planViews(new Plan(report, signal)),
    report.losses && lossView(report.losses, signal),
  ];
}

async function viewsOf(block, signal) {
  const { role, name } = block.dataset;
  const contents = await unpack(block).catch(() => null);
  if (!contents) return failure(`${name}.json is cut short or damaged`, "Compile again to write a new one.");
  try {
    return role === "comparison" ? comparisonView(contents, name) : reportViews(contents, name, signal);
  } catch (error) {
    reportError(error);
    return failure(
      `${name}.json cannot be shown`,
      `If it was edited, compile again to write a new one. (${error.message})`,
    );
  }
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.getElementById("theme").textContent = theme === "dark" ? "Light" : "Dark";
  dispatchEvent(new Event("themechange"));
}

const blocks = [...document.querySelectorAll("script[data-role]")];
const tabs = blocks.map((block) =>
  button(block.dataset.role === "comparison" ? "changes" : block.dataset.name, () => show(block)),
);
let shown = new AbortController();

async function show(block) {
  shown.abort();
  shown = new AbortController();
  const { signal } = shown;
  const main = document.getElementById("report");
  main.setAttribute("aria-busy", true);
  const views = await viewsOf(block, signal);
  if (signal.aborted) return;
  for (const [index, tab] of tabs.entries()) tab.setAttribute("aria-pressed", blocks[index] === block);
  const written = Number(block.dataset.written);
  document.getElementById("written").textContent = written
    ? `written ${new Date(1000 * written).toLocaleString("sv")}`
    : "";
  fill(main, views);
  main.setAttribute("aria-busy", false);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => setTheme(prefersDark.matches ? "dark" : "light");
prefersDark.addEventListener("change", followSystem);
followSystem();
document
  .getElementById("theme")
  .addEventListener("click", () => setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark"));
fill(document.getElementById("graphs"), tabs);
if (blocks.length > 0) show(blocks.find((block) => block.dataset.role === "comparison") ?? blocks[0]);
