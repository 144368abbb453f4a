// Builds the page from nodes. Strings only ever become text, so no name in a report can become markup.

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value != null) node.setAttribute(name, value);
  }
  fill(node, ...children);
  return node;
}

/** Leaves out children that are absent or false. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
}

export function button(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

export function faint(...children) {
  return el("span", { class: "faint" }, ...children);
}

export function card(title, attributes, ...children) {
  return el("section", { class: "card", ...attributes }, title && el("h2", {}, title), ...children);
}

/** A path that may break after its dots. */
export function breakable(path) {
  return path.split(/(?<=[./])/).flatMap((part) => [part, el("wbr")]);
}

export function swatch(hue) {
  return el("span", { class: "swatch", style: { background: `var(--${hue})` } });
}

/** `entries` are `[hue, label]`. */
export function legend(entries) {
  return el(
    "div",
    { class: "legend" },
    entries.map(([hue, label]) => el("span", {}, swatch(hue), label)),
  );
}

/** `parts` are `[hue, share of the width]`. A part without a hue is left empty. */
export function shares(parts) {
  const part = ([hue, share]) =>
    el("span", { style: { width: `${100 * share}%`, background: hue ? `var(--${hue})` : "none" } });
  return el("div", { class: "shares" }, parts.filter(([, share]) => share > 0).map(part));
}

/** `pairs` are `[term, description]`. One without a description is left out. */
export function definitions(pairs) {
  return el(
    "dl",
    {},
    pairs.filter(([, value]) => value).map(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]),
  );
}

/** Lets the mouse and the keyboard choose a row. Only one row of a table need be a tab stop. */
export function choosable(row, choose, isTabStop) {
  row.tabIndex = isTabStop ? 0 : -1;
  row.addEventListener("click", choose);
  row.addEventListener("keydown", (event) => {
    const neighbor = { ArrowUp: row.previousElementSibling, ArrowDown: row.nextElementSibling }[event.key];
    if (event.key === "Enter" && event.target === row) choose();
    else if (neighbor) neighbor.focus();
    else return;
    event.preventDefault();
  });
  return row;
}

/** A column is `{title, cell(item), style}`. */
export function table(columns, items, choose) {
  const heads = columns.map(({ title, style }) => el("th", { class: style, scope: "col" }, title));
  const rows = items.map((item, index) => {
    const cells = columns.map(({ cell, style }) => el("td", { class: style }, cell(item)));
    const row = el("tr", {}, cells);
    return choose ? choosable(row, () => choose(item), index === 0) : row;
  });
  return el("table", {}, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, rows));
}

/** Hides it if there is no text. */
export function showTooltip(event, text) {
  const tooltip = document.getElementById("tooltip");
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
}
