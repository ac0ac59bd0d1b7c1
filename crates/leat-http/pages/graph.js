// Draws a job's stages and sinks from left to right.

import { h, svg } from "./dom.js";
import { bytes, counted } from "./format.js";
import { colour } from "./tasks.js";

/** @import { Report, Stage } from "./types.js" */

/**
 * A card, or with no card a lane that takes an edge past a column.
 * @typedef {{card?: HTMLElement, inputs: Box[], column: number, middle: number}} Box
 */

const [WIDTH, HEIGHT, LANE, COLUMN_GAP, ROW_GAP] = [216, 108, 4, 44, 16];

/** @param {Box} box */
const left = (box) => box.column * (WIDTH + COLUMN_GAP);

/** @param {Box} box */
const room = (box) => (box.card ? HEIGHT : LANE) + ROW_GAP;

/** @param {Report} report */
export function graph(report) {
  const columns = arrange(report);
  const heights = columns.map((column) => column.reduce((height, box) => height + room(box), 0));
  const [width, height] = [Math.max(columns.length * (WIDTH + COLUMN_GAP) - COLUMN_GAP, 0), Math.max(0, ...heights)];
  columns.forEach((column, index) => {
    // Each box goes near the middle of its inputs, so that few edges cross.
    /** @param {Box} box */
    const pull = ({ inputs }) => inputs.reduce((total, input) => total + input.middle / inputs.length, 0);
    let top = (height - (heights[index] ?? 0)) / 2;
    for (const box of column.toSorted((a, b) => pull(a) - pull(b))) {
      box.middle = top + room(box) / 2;
      top += room(box);
    }
  });
  const edges = columns.flat().flatMap((box) => box.inputs.map((input) => edge(input, box)));
  const cards = columns.flat().map((box) => {
    const place = { x: left(box), y: box.middle - HEIGHT / 2, width: WIDTH, height: HEIGHT };
    return box.card && svg("foreignObject", place, box.card);
  });
  return h("div", { id: "graph", class: "scrolls", tabindex: 0 }, svg("svg", { width, height }, edges, cards));
}

/**
 * Puts each stage and sink in the column after its last input's.
 * @param {Report} report
 */
function arrange(report) {
  /** @type {Box[][]} */
  const columns = [];
  /**
   * @param {Box[]} inputs
   * @param {HTMLElement} [card]
   * @returns {Box}
   */
  function add(inputs, card) {
    const column = Math.max(0, ...inputs.map((input) => input.column + 1));
    /** @type {(input: Box) => Box} */
    const reach = (input) => (input.column + 1 < column ? reach(add([input])) : input);
    const box = { card, inputs: inputs.map(reach), column, middle: 0 };
    (columns[column] ??= []).push(box);
    return box;
  }
  /** @type {Box[]} */
  const stages = [];
  report.stages.forEach((stage, index) => {
    const senders = stages.filter((_, sender) => stage.senders.includes(sender + 1));
    stages.push(add(senders, stageCard(report, stage, index + 1)));
  });
  for (const sink of new Set(report.stages.flatMap((stage) => stage.sinks))) {
    const writers = stages.filter((_, index) => report.stages[index]?.sinks.includes(sink));
    add(writers, card("Sink", sink, sink, `${counted(report.rows.written[sink] ?? 0, "row")} written`));
  }
  return columns;
}

/**
 * @param {Box} from
 * @param {Box} to
 */
function edge(from, to) {
  const [start, end] = [left(from) + WIDTH, left(to)];
  const bend = (start + end) / 2;
  const curve = `M${start} ${from.middle}C${bend} ${from.middle} ${bend - 6} ${to.middle} ${end - 6} ${to.middle}H${end}`;
  return svg("path", { d: curve + (to.card ? "m-6 -4l5 4l-5 4" : `h${WIDTH}`) });
}

/**
 * @param {Report} report
 * @param {Stage} stage
 * @param {number} number
 */
function stageCard(report, { name, kind, detail }, number) {
  const tasks = report.status?.tasks.filter((task) => task.id.startsWith(`${number}.`)) ?? [];
  const size = tasks.reduce((total, task) => total + task.state_bytes, 0);
  const figure =
    kind === "source"
      ? `${counted(report.rows.read[name] ?? 0, "row")} read`
      : `${counted(tasks.length, "task")}, ${bytes(size)} of state`;
  const marks = tasks.map((task) => h("i", { class: task.finished ? "finished" : colour(report, task.owner) }));
  const element = card(
    `${number} · ${kind}`,
    kind === "source" ? name : detail.replace(/^(aggregate|rank|process): /, ""),
    detail,
    figure,
  );
  element.append(h("div", { class: "marks" }, marks));
  return element;
}

/**
 * @param {string} kind
 * @param {string} name
 * @param {string} title
 * @param {string} figure
 */
const card = (kind, name, title, figure) =>
  h("div", { class: "node", title }, h("span", {}, kind), h("strong", {}, name), h("small", {}, figure));
