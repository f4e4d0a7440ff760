// Builds elements and words numbers. Strings only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);

function fill(node, classes, attributes, children) {
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value); // the page's policy forbids the attribute
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** html("p.muted", {title: "…"}, "text", child) */
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, attributes, children);
}

function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, attributes, children);
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const percent = (share) => `${100 * share}%`;
const grouped = (number) => number.toLocaleString("en");
const count = (number, one, many = `${one}s`) => `${grouped(number)} ${number === 1 ? one : many}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const listed = (things) => [things.slice(0, -1).join(", "), things.at(-1)].filter(Boolean).join(" and ");

/** A position in a video: 0:07.5, or 1:02:07.5. */
function clock(seconds, digits = 1) {
  const rounded = Number(Math.max(seconds, 0).toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

const span = ({ start, end }) => `${clock(start)}–${clock(end)}`;

function duration(seconds) {
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const [whole, minutes] = [Math.round(seconds), Math.round(seconds / 60)];
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${grouped(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

/** As `duration` shows them. */
const roundedSeconds = (seconds) =>
  seconds < 59.95 ? Number(seconds.toFixed(1)) : seconds < 3599.5 ? Math.round(seconds) : 60 * Math.round(seconds / 60);

function dateOf(milliseconds) {
  const local = new Date(milliseconds - 60_000 * new Date(milliseconds).getTimezoneOffset());
  return local.toISOString().slice(0, 16).replace("T", " ");
}

function bytes(size) {
  const power = clamp(Math.floor(Math.log10(size) / 3), 0, 4);
  return `${(size / 1000 ** power).toFixed(power > 1 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
