// Draws each queue's history.

/** @typedef {{at: string} & Record<string, number>} Slot */
/** @typedef {{slot_seconds: number, since: string, until: string, slots: Slot[]}} History */
/** @typedef {{lines: string[][], gap: number | null, format: (value: number) => string}} Chart */

const uPlot = /** @type {typeof import("uplot")} */ (Reflect.get(window, "uPlot"));
const HEIGHT = 150;

/** @param {number} value */
const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en");

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 1) return seconds === 0 ? "0" : `${rounded(seconds * 1000)}ms`;
  if (seconds < 300) return `${rounded(seconds)}s`;
  if (seconds < 7200) return `${rounded(seconds / 60)}m`;
  return seconds < 172_800 ? `${rounded(seconds / 3600)}h` : `${rounded(seconds / 86_400)}d`;
}

/** Each line is a label, a field and a colour. A slot without attempts has a rate, but no wait.
 * @type {Record<string, Chart>} */
const CHARTS = {
  throughput: {
    lines: [["completed", "completions_per_second", "accent"], ["failed", "failures_per_second", "bad"]],
    gap: 0,
    format: rounded,
  },
  wait: { lines: [["p50", "wait_p50_seconds", "accent"], ["p99", "wait_p99_seconds", "warn"]], gap: null, format: duration },
};

/** @type {import("uplot")[]} */
let plots = [];

/** @param {number} seconds
 * @param {number} end */
const clock = (seconds, end) => new Date(seconds * 1000).toISOString().slice(11, end);

/** @param {HTMLElement} figure
 * @param {History} history */
function draw(figure, history) {
  const { lines, gap, format } = CHARTS[figure.dataset.chart ?? ""];
  const style = getComputedStyle(figure);
  const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
  const [step, since, until] = [history.slot_seconds, Date.parse(history.since) / 1000, Date.parse(history.until) / 1000];
  const slots = new Map(history.slots.map((slot) => [Date.parse(slot.at) / 1000, slot]));
  /** @type {number[]} */
  const times = [];
  for (let time = Math.ceil(since / step) * step; time < until; time += step) times.push(time);

  const axis = { stroke: colour("muted"), font: `11px ${style.fontFamily}`, ticks: { show: false }, grid: { stroke: colour("line"), width: 1 } };
  /** @type {import("uplot").Options} */
  const options = {
    width: figure.clientWidth,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: { x: { range: [since, Math.max(until, Date.now() / 1000)] }, y: { range: (_, __, most) => [0, most * 1.1 || 1] } },
    axes: [
      { ...axis, size: 24, space: 70, grid: { show: false }, values: (_, ticks) => ticks.map((tick) => clock(tick, 16)) },
      { ...axis, size: 52, values: (_, ticks) => ticks.map(format) },
    ],
    series: [
      { label: "at", value: (_, seconds) => (seconds === null ? "" : clock(seconds, 19)) },
      ...lines.map(([label, , tone]) => ({
        label,
        stroke: colour(tone),
        width: 1.5,
        points: { show: gap === null, size: 2, fill: colour(tone) },
        value: (/** @type {unknown} */ _, /** @type {number | null} */ value) => (value === null ? "" : format(value)),
      })),
    ],
  };
  const values = lines.map(([, field]) => times.map((time) => slots.get(time)?.[field] ?? gap));
  plots.push(new uPlot(options, [times, ...values], figure));
}

function drawAll() {
  for (const plot of plots) plot.destroy();
  plots = [];
  for (const charts of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-history]"))) {
    const history = JSON.parse(charts.dataset.history ?? "");
    for (const figure of charts.querySelectorAll("figure")) draw(figure, history);
  }
}

drawAll();
addEventListener("resize", drawAll);
document.addEventListener("refreshed", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
