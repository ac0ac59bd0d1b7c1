// A job's four plots.

import { h } from "./dom.js";
import { bytes, duration, eventTime, short } from "./format.js";
import { plot } from "./plot.js";

/** @import { Report, Sample } from "./types.js" */

/** A report has a few minutes of samples. An open page keeps this much. */
const KEEP_MS = 15 * 60_000;

/**
 * @param {number} line
 * @param {string} text
 */
const key = (line, text) => h("span", { class: `chip colour-${line}` }, text);

/** @param {string} text */
const unit = (text) => h("small", {}, ` ${text}`);

export function plots() {
  /** @type {Sample[]} */
  let samples = [];
  /** @type {Report["unread_unit"]} */
  let unreadUnit = null;
  let isOneOfMany = false;
  /** @param {number} amount */
  const input = (amount) => (unreadUnit === "bytes" ? bytes(amount) : short(amount));

  const all = [
    plot({
      id: "throughput",
      title: "Throughput",
      lines: [({ read }) => read, ({ written }) => written],
      label: short,
      readout: ({ read, written }) => [
        read === null ? "–" : [short(read), unit(isOneOfMany ? "rows/s on this worker" : "rows/s")],
        [key(0, "read"), key(1, written === null ? "written" : `${short(written)}/s written`)],
      ],
    }),
    plot({
      id: "lag",
      title: "Lag",
      lines: [({ unread }) => unread],
      label: input,
      readout: ({ unread }) => [
        unread === null ? "–" : [input(unread), unreadUnit === "records" && unit("records")],
        isOneOfMany ? "unread by this worker" : "of known input is unread",
      ],
    }),
    plot({
      id: "watermark",
      title: "Watermark",
      lines: [({ watermark }) => watermark],
      floats: true,
      label: (watermark) => eventTime(watermark).time,
      readout: ({ time, watermark }) => {
        if (watermark === null) return ["–", "no task has one"];
        const distance = `${duration(Math.abs(time - watermark))} ${watermark > time ? "ahead of" : "behind"} the clock`;
        return [[eventTime(watermark).time, unit(`${eventTime(watermark).date} UTC`)], distance];
      },
    }),
    plot({
      id: "state",
      title: "State size",
      lines: [({ state_bytes }) => state_bytes],
      label: bytes,
      readout: ({ state_bytes }) => [state_bytes === null ? "–" : bytes(state_bytes), "in all tasks"],
    }),
  ];

  /** @param {Report} report */
  function show({ history, unread_unit, status }) {
    const [from, to] = [history[0]?.time ?? Infinity, history.at(-1)?.time ?? 0];
    samples = [...samples.filter(({ time }) => time < from && time > to - KEEP_MS), ...history];
    unreadUnit = unread_unit;
    isOneOfMany = (status?.workers.length ?? 0) > 1;
    for (const each of all) each.show(samples);
  }

  const elements = all.map(({ element }) => element);
  return { element: h("div", { class: "plots" }, elements), show };
}
