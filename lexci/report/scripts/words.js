// Words and numbers.

const NONE = "–";

const known = (value) => value !== null && value !== undefined;
const inert = (text) => text.replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);
// toLocaleString would make a formatter for each call, which is most of what a live plot's axis costs.
const WHOLE = new Intl.NumberFormat("en"), WITH_DIGITS = [];
const count = (value) => WHOLE.format(Math.round(value ?? 0));
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => (known(share) ? `${+(100 * share).toPrecision(3)}%` : NONE);
const withUnit = (value) => (value.unit ? `${value.name} [${value.unit}]` : value.name);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const algorithmOf = ({ algorithm }) => (algorithm === "frozen" ? algorithm : algorithm.toUpperCase());
const sum = (values) => values.reduce((a, b) => a + (b ?? 0), 0);

function number(value, digits = 4) {
  if (!known(value)) return NONE;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(2);
  if (size >= 10 ** digits) return count(value);
  return (WITH_DIGITS[digits] ??= new Intl.NumberFormat("en", { maximumSignificantDigits: digits })).format(value);
}

function limitWords(noun, [from, to]) {
  if (known(from) && known(to)) return `${noun}s ${number(from, 6)} to ${number(to, 6)}`;
  return known(from) ? `lower ${noun} ${number(from, 6)}` : known(to) ? `upper ${noun} ${number(to, 6)}` : "";
}

function timeUnit(seconds) {
  const units = [[7200, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [1e-3, 1e-3, "ms"], [0, 1e-6, "µs"]];
  return units.find(([from]) => (seconds || 1) >= from).slice(1);
}

function duration(seconds) {
  if (!known(seconds)) return NONE;
  const [size, unit] = timeUnit(Math.abs(seconds));
  return `${number(seconds / size, 3)} ${unit}`;
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b), middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}
