// Numbers and times, for people.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const count = (number) => whole.format(number);

/** @param {number} number */
export const short = (number) => compact.format(number);

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(Number(size.toPrecision(3)), 1)) / 3), units.length - 1);
  return `${rough.format(size / 1000 ** power)} ${units[power]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  const [days, hours, minutes] = [Math.floor(seconds / 86400), Math.floor(seconds / 3600), Math.floor(seconds / 60)];
  if (days > 0) return `${count(days)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  if (minutes > 0) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return `${seconds < 10 ? seconds.toFixed(1) : Math.floor(seconds)} s`;
}

/**
 * The time between two moments, or since the first.
 * @param {string | null} from
 * @param {string | null} to
 */
export const elapsed = (from, to) => (from ? duration((to ? Date.parse(to) : Date.now()) - Date.parse(from)) : "–");

/** @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString(undefined, { timeStyle: "medium" });

/** @param {string | null} time */
export const moment = (time) =>
  time ? new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }) : "–";

/**
 * An event time as SQL writes it, in UTC.
 * @param {number} time
 */
export function eventTime(time) {
  const [date = "", day = ""] = (new Date(time).toJSON() ?? "").split("T");
  return { date, time: day.slice(0, 8) };
}
