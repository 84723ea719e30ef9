// Parts of a page. A user's text reaches it only as a text node.

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const div = (className, ...children) => el("div", { className }, children);
const span = (className, ...children) => el("span", { className }, children);
const note = (...sentences) => el("p", {}, sentences.filter(Boolean).join(" "));
const head = (title, ...controls) => div("head", el("h2", {}, title), controls);
const swatch = (colour) => el("span", { className: "swatch", style: `background: ${colour}` });
const stroke = (colour, style) => el("span", { className: "stroke", style: `border-color: ${colour}; border-top-style: ${style}` });
const legend = (entries) => div("legend", entries.filter(Boolean).map((entry) => el("span", {}, entry)));
const panel = (title, remark, body) => div("panel", el("h3", {}, title), remark && note(remark), body);
const tag = (tone, text = tone) => span(`tag ${tone}`, text);
const banner = (tone, ...lines) => div(`banner ${tone ?? ""}`, lines.filter(Boolean).map((line) => el("p", {}, line)));
const code = (text) => el("code", {}, text);
const keyCode = (text) => el("code", { className: "key" }, text);

function tiles(entries) {
  const tile = ([name, value, remark]) => div("", el("dt", {}, name), el("dd", {}, value), el("dd", {}, remark));
  return el("dl", { className: "tiles" }, entries.filter(Boolean).map(tile));
}

// A column is [title, cell of a row, whether it is text]. One with nothing in it is left out.
function table(rows, columns) {
  const used = columns.filter(([, cell]) => rows.some((row) => cell(row) !== NONE));
  const cell = (tag, isText, content) => el(tag, { className: isText ? "" : "number" }, content);
  return div("scroll", el("table", {},
    el("thead", {}, el("tr", {}, used.map(([title, , isText]) => cell("th", isText, title)))),
    rows.map((row) => el("tr", {}, used.map(([, make, isText]) => cell("td", isText, make(row)))))));
}

function buttons(names, chosen, choose) {
  const button = (name, i) => el("button", { ariaPressed: `${i === chosen}`, onclick: () => choose(i) }, name);
  return names.length > 1 && div("control", names.map(button));
}

function menu(label, names, chosen, choose) {
  const options = names.map((name, i) => el("option", { selected: i === chosen }, name));
  const select = el("select", { onchange: ({ target }) => choose(target.selectedIndex) }, options);
  return names.length > 1 && el("label", { className: "control" }, label, select);
}
