// A small plot over time, headed by its latest value or by the one under the pointer.

import { h, svg, update } from "./dom.js";
import { clock } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Sample } from "./types.js" */

/**
 * @typedef {object} Plot
 * @property {string} id
 * @property {string} title
 * @property {((sample: Sample) => number | null)[]} lines
 * @property {(value: number) => string} label For the axis.
 * @property {(sample: Sample) => [value: Child, note: Child]} readout
 * @property {boolean} [floats] Whether the axis starts at the least value, and not at zero.
 */

/**
 * The least of 1, 2, 4, 6, 8, 10, 20… that is at least `value`, so that half of it is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** @param {Plot} spec */
export function plot({ id, title, lines, label, readout, floats }) {
  const [figure, area] = [h("div", { class: "readout" }), h("div", { class: "area" })];
  const axis = h("div", { class: "axis" });
  /** @type {Sample[]} */
  let samples = [];
  /** @type {number | null} From 0 to 100, across the area. */
  let pointer = null;

  function draw() {
    const [first, last] = [samples[0], samples.at(-1)];
    if (!first || !last) return;
    const values = lines.flatMap((line) => samples.map(line)).filter((value) => value !== null);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    const [low, high] = floats ? [least, Math.max(most, least + 2000)] : [0, Math.max(roundUp(most), 2)];
    /** @param {Sample} sample */
    const x = (sample) => (100 * (sample.time - first.time)) / Math.max(last.time - first.time, 1);
    /** @param {number} value */
    const y = (value) => 100 - (100 * (value - low)) / (high - low);

    const paths = lines.flatMap((line, index) => {
      const runs = stretches(samples.map((sample) => [x(sample), line(sample)]));
      const strokes = runs.map((run) => `M${run.map(([across, value]) => `${across} ${y(value)}`).join("L")}h0`);
      const fills = strokes.map((stroke, run) => `${stroke}V100H${runs[run]?.[0]?.[0]}Z`);
      return [
        index === 0 && svg("path", { class: "fill colour-0", d: fills.join("") }),
        svg("path", { class: `line colour-${index}`, d: strokes.join("") }),
      ];
    });
    /** @param {Sample} sample */
    const distance = (sample) => Math.abs(x(sample) - (pointer ?? 100));
    const chosen = samples.reduce((best, sample) => (distance(sample) <= distance(best) ? sample : best));
    const guides = svg("path", { d: `M0 0H100M0 50H100M0 100H100${pointer === null ? "" : `M${x(chosen)} 0V100`}` });
    const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title };
    const times = h("div", { class: "times" }, h("span", {}, clock(first.time)), h("span", {}, clock(chosen.time)));
    const [value, note] = readout(chosen);
    const labels = values.length > 0 ? [high, (low + high) / 2, low].map((level) => h("span", {}, label(level))) : [];
    update(figure, h("strong", {}, value), h("small", {}, note));
    update(area, svg("svg", frame, guides, paths), times);
    update(axis, labels);
  }

  area.addEventListener("pointermove", ({ clientX }) => {
    pointer = (100 * (clientX - area.getBoundingClientRect().left)) / area.clientWidth;
    draw();
  });
  area.addEventListener("pointerleave", () => {
    pointer = null;
    draw();
  });
  return {
    element: h("section", { id, class: "card plot" }, h("h2", {}, title), figure, axis, area),
    /** @param {Sample[]} latest */
    show(latest) {
      samples = latest;
      draw();
    },
  };
}

/**
 * Splits a line where it has no value.
 * @param {[number, number | null][]} points
 */
function stretches(points) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const [across, value] of points) {
    if (value === null) runs.push([]);
    else runs.at(-1)?.push([across, value]);
  }
  return runs.filter((run) => run.length > 0);
}
