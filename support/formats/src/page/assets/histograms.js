// How long single waits and holds lasted, with a column for each doubling.

import { byId, css, data, element, showCount, showTime } from './common.js';

/** @param {import('./types.js').Histogram} histogram */
function histogramFigure({ table, name, rows }) {
  const kindName = table === 'state' ? name : table.replace('held ', '');
  const colour = css(data.kinds.find((kind) => kind.name === kindName)?.rgb ?? [160, 160, 160]);
  const most = Math.max(...rows.map(([, count]) => count), 1);
  const columns = rows.map(([bound, count], at) => {
    const range = at > 0 ? `${showTime(rows[at - 1][0])} to ${showTime(bound)}` : `under ${showTime(bound)}`;
    const text = `${range}: ${showCount(count)}`;
    const height = count > 0 ? `max(2px, ${(100 * count) / most}%)` : '0';
    return element('li', { title: text, 'aria-label': text, style: `height: ${height}; background: ${colour}` });
  });
  const [tallest] = rows.find(([, count]) => count === most) ?? [0];
  const marks = [showTime(rows[0][0]), `${showCount(most)} just under ${showTime(tallest)}`, showTime(rows[rows.length - 1][0])];
  return element(
    'figure',
    {},
    element('figcaption', { title: name }, table === 'held lock' ? `held: ${name}` : name),
    element('ul', { class: 'columns' }, ...columns),
    element('div', { class: 'axis' }, ...marks.map((mark) => element('span', {}, mark))),
  );
}

export function showHistograms() {
  byId('histogram-section').hidden = data.histograms.length === 0;
  byId('histograms').append(...data.histograms.map(histogramFigure));
}
