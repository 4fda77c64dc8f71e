// How long single waits and holds lasted, with a column for each doubling.

import { byId, css, data, element, showCount, showTime, sum } from './common.js';

const FIRST_BOUND = 1024;
const MOST_TICKS = 5;

/** @param {number} bound */
function lowest(bound) {
  return bound > FIRST_BOUND ? showTime(bound / 2) : '0';
}

/**
 * How far along the axis a length is, from 0 to 1.
 * @param {number} length
 * @param {[number, number][]} rows
 */
function positionOf(length, rows) {
  const doublings = length < FIRST_BOUND ? length / FIRST_BOUND : Math.log2(length / rows[0][0]) + 1;
  return Math.min(1, Math.max(0, doublings / rows.length));
}

/**
 * Round lengths between the ends of the axis: powers of ten, and over a short span those between them.
 * @param {[number, number][]} rows
 */
function ticksOf(rows) {
  const [from, to] = [Math.max(rows[0][0] / 2, 1000), rows[rows.length - 1][0]];
  const steps = rows.length <= 3 ? [1, 1.5, 2, 3, 4, 5, 6, 8] : rows.length <= 7 ? [1, 2, 5] : [1];
  const powers = Array.from({ length: 17 }, (_, at) => 10 ** (at + 3));
  const ticks = powers.flatMap((power) => steps.map((step) => step * power)).filter((tick) => tick >= from && tick <= to);
  return ticks.filter((_, at) => at % Math.ceil(ticks.length / MOST_TICKS) === 0);
}

/** @param {import('./types.js').Histogram} histogram */
function histogramFigure({ name, kind, rows, p50, p99 }) {
  const most = Math.max(...rows.map(([, count]) => count), 1);
  const texts = rows.map(([bound, count]) => `${lowest(bound)} to ${showTime(bound)}: ${showCount(count)}`);
  const columns = rows.map(([, count], at) => {
    const height = count > 0 ? `max(2px, ${(100 * count) / most}%)` : '0';
    const style = `height: ${height}; background: ${css(data.kinds[kind].rgb)}`;
    return element('li', { title: texts[at], 'aria-label': texts[at], style });
  });
  /** @type {(kind: string, length: number, text: string) => HTMLElement} */
  const mark = (kind, length, text) => {
    const position = positionOf(length, rows);
    return element('span', { class: `${kind}${position > 0.6 ? ' late' : ''}`, style: `left: ${100 * position}%` }, element('span', {}, text));
  };
  const percentiles = Object.entries({ p50, p99 }).map(([label, length]) => mark(`percentile ${label}`, length, `${label} ${showTime(length)}`));
  const ticks = ticksOf(rows).map((tick) => mark('tick', tick, showTime(tick).replace(/\.0+ /, ' ')));
  const count = element('span', { class: 'faint' }, ` ×${showCount(sum(rows.map((row) => row[1])))}`);
  return element(
    'figure',
    {},
    element('figcaption', { title: name }, name, count),
    element('div', { class: 'plot' }, element('ul', { class: 'columns' }, ...columns), ...percentiles),
    element('div', { class: 'axis' }, ...ticks),
  );
}

export function showHistograms() {
  byId('histogram-section').hidden = data.histograms.length === 0;
  byId('histograms').append(...data.histograms.map(histogramFigure));
}
