// Requests a second over two minutes: those admitted, and hatched on top those over the limit.

import { count } from "./format.js";

/** @import {Outcome, Point} from "./api.js" */

const SECONDS = 120;
const TOP = 16;
const FLOOR = 92;
/** Weights for a second and its neighbours. Raw counts of a slow limit are a comb of 0s and 1s. */
const SMOOTHING = [1, 2, 3, 2, 1];

let charts = 0;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @param {number[]} values */
function smooth(values) {
  return values.map((_, at) => {
    let [sum, weights] = [0, 0];
    SMOOTHING.forEach((weight, offset) => {
      const value = values[at + offset - 2];
      if (value === undefined) return;
      sum += weight * value;
      weights += weight;
    });
    return sum / weights;
  });
}

/** The least round number that is at least `peak`. @param {number} peak */
function ceiling(peak) {
  const power = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return power * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * power >= peak) ?? 10);
}

/** @param {Outcome} excess What becomes of a request over the limit. */
export function chart(excess) {
  const hatch = `hatch-${charts++}`;
  const [area, edge, overArea, overEdge] = ["area", "edge", "area", "edge"].map((kind) =>
    svg("path", { class: kind }),
  );
  const hatching = svg("path", { fill: `url(#${hatch})` });
  const scale = svg("text", { y: TOP - 5 });
  const tile = {
    width: 5,
    height: 5,
    patternUnits: "userSpaceOnUse",
    patternTransform: "rotate(45)",
  };
  const node = svg(
    "svg",
    { class: "chart", role: "img" },
    ...[TOP, (TOP + FLOOR) / 2, FLOOR].map((y) => svg("line", { x2: "100%", y1: y, y2: y })),
    svg(
      "g",
      { class: `over ${excess}` },
      svg("pattern", { id: hatch, ...tile }, svg("path", { d: "M2 0v5" })),
      overArea,
      hatching,
      overEdge,
    ),
    svg("g", { class: "admitted" }, area, edge),
    scale,
    svg("text", { y: FLOOR + 14 }, "2 min ago"),
    svg("text", { y: FLOOR + 14, x: "50%", "text-anchor": "middle" }, "1 min"),
    svg("text", { y: FLOOR + 14, x: "100%", "text-anchor": "end" }, "now"),
  );

  /** @type {Point[]} */
  let points = [];
  let width = 0;

  function draw() {
    if (points.length === 0 || width === 0) return;
    const admitted = smooth(points.map((point) => point.allowed));
    const all = smooth(points.map((point) => point.allowed + point[excess]));
    const peak = Math.max(...all);
    const top = ceiling(peak);
    const newest = points[points.length - 1].at;
    /** @param {number} value @param {number} index */
    const place = (value, index) => {
      const x = width * (1 - (newest - points[index].at) / (SECONDS - 1));
      return `${x.toFixed(1)} ${(FLOOR - ((FLOOR - TOP) * value) / top).toFixed(1)}`;
    };
    const [floor, lower, upper] = [all.map(() => 0), admitted, all].map((line) => line.map(place));
    /** @param {string[]} above @param {string[]} below */
    const band = (above, below) => `M${[...above, ...below.toReversed()].join("L")}Z`;
    /** @param {number} index */
    const over = (index) => all[index] > admitted[index];
    const stretches = upper.map((at, i) => `${i > 0 && (over(i) || over(i - 1)) ? "L" : "M"}${at}`);

    area.setAttribute("d", band(lower, floor));
    edge.setAttribute("d", `M${lower.join("L")}`);
    overArea.setAttribute("d", band(upper, lower));
    hatching.setAttribute("d", band(upper, lower));
    overEdge.setAttribute("d", stretches.join(""));
    scale.textContent = `${count(top)}/s`;
    node.setAttribute(
      "aria-label",
      `Requests over two minutes, peaking at ${count(peak)} a second`,
    );
  }

  new ResizeObserver(([entry]) => {
    width = entry.contentRect.width;
    draw();
  }).observe(node);

  /** @param {Point[]} history */
  function update(history) {
    points = history.slice(-SECONDS);
    draw();
  }
  return { node, update };
}
