// Brings the page up to date in place, so that a button keeps its focus and a click still lands.

const byId = (id) => document.getElementById(id);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

function patch(node, ...children) {
  const fresh = el("div", {}, children).childNodes, olds = [...node.childNodes];
  olds.splice(fresh.length).forEach((old) => old.remove());
  [...fresh].forEach((next, i) => (olds[i] ? patchNode(olds[i], next) : node.append(next)));
}

function patchNode(old, next) {
  if (old.nodeName !== next.nodeName || old.id !== next.id) return old.replaceWith(next);
  if (!old.attributes) return old.data === next.data || (old.data = next.data);
  for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) old[name] = next[name];
  const { checked, selectedIndex } = next;
  patch(old, [...next.childNodes]);
  if (old.checked !== checked) old.checked = checked;
  if (old.selectedIndex !== selectedIndex) old.selectedIndex = selectedIndex;
}

// One that cannot be used stays in the tab order, so that the focus is not lost when that changes.
function button(text, act, { off, ...more } = {}) {
  return el("button", { type: "button", className: "alone", ariaDisabled: off ? "true" : null, onclick: off ? null : act, ...more }, text);
}

const vacant = (text) => el("p", { className: "vacant" }, text);
const clock = (seconds) => new Date(1000 * seconds).toTimeString().slice(0, 8);
function timeSpan(seconds) {
  const whole = Math.round(seconds), [h, min, s] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  return h ? `${count(h)} h ${min} min` : min ? `${min} min ${s} s` : `${s} s`;
}

const sentence = (text) => capital(text).replace(/(?<![.!?])$/, ".");

function pager(noun, { first, rows, page }, total, turn, ...more) {
  const last = first + rows.length, turner = (text, by, off) => button(text, () => turn(page + by), { off, className: "" });
  return div("pager", span("", `${count(first + 1)} to ${count(last)} of ${plural(total, noun)}`),
    div("control", turner("Previous", -1, !page), turner("Next", 1, last >= total)), more);
}
