// How long single waits and holds lasted, with a column for each doubling.

import { byId, css, data, element, showCount, showTime } from './common.js';

const FIRST_BOUND = 1024;

/** @param {number} bound */
function lowest(bound) {
  return bound > FIRST_BOUND ? showTime(bound / 2) : '0';
}

/** @param {import('./types.js').Histogram} histogram */
function histogramFigure({ name, kind, rows }) {
  const most = Math.max(...rows.map(([, count]) => count), 1);
  const texts = rows.map(([bound, count]) => `${lowest(bound)} to ${showTime(bound)}: ${showCount(count)}`);
  const columns = rows.map(([, count], at) => {
    const height = count > 0 ? `max(2px, ${(100 * count) / most}%)` : '0';
    const style = `height: ${height}; background: ${css(data.kinds[kind].rgb)}`;
    return element('li', { title: texts[at], 'aria-label': texts[at], style });
  });
  const marks = [lowest(rows[0][0]), `tallest: ${showCount(most)}`, showTime(rows[rows.length - 1][0])];
  return element(
    'figure',
    {},
    element('figcaption', { title: name }, name),
    element('ul', { class: 'columns' }, ...columns),
    element('div', { class: 'axis' }, ...marks.map((mark) => element('span', {}, mark))),
  );
}

export function showHistograms() {
  byId('histogram-section').hidden = data.histograms.length === 0;
  byId('histograms').append(...data.histograms.map(histogramFigure));
}
