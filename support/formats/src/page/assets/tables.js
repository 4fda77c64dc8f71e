// Sortable tables, which follow the selection. A name that the flame graph has leads to its boxes.

import { follow } from './address.js';
import { byId, data, element, isComparison, showChange, showCount, showPercent, showTime, showWeight, sum } from './common.js';
import { selection } from './selection.js';
import { functionsOf } from './tree.js';

/** @typedef {import('./types.js').Table} Table */

const FIRST_ROWS = 8;
const MORE_ROWS = 100;
/** @type {Record<string, string>} */
const HEADINGS = {
  waiting: data.stacks.countsCulprits ? 'What the server did meanwhile' : 'Where threads wait, and for what',
  running: 'Where threads run',
  where: 'Where the time changed',
  interval: 'Intervals',
  culprit: 'Culprits',
  object: 'What was waited for',
  'pid, title': 'Each process',
  function: 'Functions',
  lock: 'Locks',
  caller: 'Callers of locks',
  listener: 'Listeners',
  'held lock': 'Hold times',
  'held lock, holder': 'Holders',
  'wait event': 'Wait events',
  state: 'States',
  process: 'Processes',
};

/** Their shares are of the time that is not set aside, as in the findings. */
const FINDINGS = ['waiting', 'running'];

/** The functions of the selected stacks, each with its own weight and its total. */
function selectedFunctions() {
  const { names } = data.stacks;
  const [owns, totals, lastSeen] = [new Float64Array(names.length), new Float64Array(names.length), new Int32Array(names.length).fill(-1)];
  selection().stackWeights.forEach((weight, stack) => {
    if (weight === 0) return;
    const functions = functionsOf(stack);
    functions.names.forEach((name, at) => {
      if (at === functions.own) owns[name] += weight;
      if (lastSeen[name] !== stack) totals[name] += weight;
      lastSeen[name] = stack;
    });
  });
  return names.map((name, at) => ({ name, values: [owns[at], totals[at]] })).filter((row) => row.values[1] > 0);
}

/**
 * The statistics of single waits, by their columns' names.
 * @param {number[]} lengths
 * @returns {Record<string, number>}
 */
function statistics(lengths) {
  lengths.sort((a, b) => a - b);
  const at = (/** @type {number} */ share) => lengths[Math.max(0, Math.ceil(share * lengths.length) - 1)];
  return { min: at(0), max: at(1), p50: at(0.5), p99: at(0.99) };
}

/**
 * A table's rows with the figures of the selected samples. Those that only the timeline could give are left empty without it.
 * @param {Table} table
 * @returns {Table['rows']}
 */
function selectedRows({ title, columns, rows, rowOfSample }) {
  const { isNarrowed, weights, counts, lengths } = selection();
  if (!isNarrowed || isComparison) return [...rows];
  if (title === 'function') return selectedFunctions();
  if (!rowOfSample) return [...rows];
  /** @type {number[][]} */
  const members = rows.map(() => []);
  rowOfSample.forEach((row, sample) => row >= 0 && weights[sample] > 0 && members[row].push(sample));
  const narrowed = rows.map(({ name, values }, row) => {
    const [total, count] = [weights, counts].map((figures) => sum(members[row].map((sample) => figures[sample])));
    if (total === values[0]) return { name, values };
    const single = lengths ? statistics(members[row].flatMap((sample) => lengths.get(sample) ?? [])) : {};
    /** @type {Record<string, number | null>} */
    const known = { total, count, mean: data.unit.isTime && count > 0 ? total / count : null, ...single };
    return { name, values: columns.map((column, at) => (values[at] === null ? null : (known[column.name] ?? null))) };
  });
  return narrowed.filter((row) => row.values[0]);
}

/**
 * @param {number} part
 * @param {number} whole
 */
function meter(part, whole) {
  return element('span', { class: 'meter' }, element('span', { style: `width: ${Math.min(100, (100 * Math.abs(part)) / whole)}%` }));
}

/**
 * @param {Table['columns'][number]['type']} type
 * @param {number | null} value
 * @param {number} whole What a share or a bar is of.
 * @returns {(Node | string)[]}
 */
function cellContent(type, value, whole) {
  if (value === null) return ['–'];
  const share = () => [element('span', { class: 'share' }, showPercent(value, whole)), meter(value, whole)];
  switch (type) {
    case 'share':
      return [showWeight(value), ...share()];
    case 'change':
      return [element('span', { class: value > 0 ? 'grew' : 'shrank' }, showChange(value), ...share())];
    case 'bar':
      return [showTime(value), meter(value, whole)];
    case 'weight':
      return [showWeight(value)];
    case 'time':
      return [showTime(value)];
    case 'count':
      return [showCount(value)];
  }
}

/**
 * @param {Table} table
 * @param {(frame: string) => void} find
 * @param {Set<string>} frames
 */
function tableSection(table, find, frames) {
  const { title, columns, omitted } = table;
  const body = element('tbody');
  const more = element('button', { type: 'button', class: 'more' });
  const isOfIntervals = columns[0].type === 'bar';
  let [rows, shown] = [table.rows, isOfIntervals ? MORE_ROWS : FIRST_ROWS];
  /** The column that the rows are sorted by, where 0 is their names. Changes and intervals come in an order of their own. */
  let sorting = ['change', 'bar'].includes(columns[0].type) ? null : { column: 1, rises: false };

  /** @param {string} name */
  const nameCell = (name) => {
    const frame = [`[${title}: ${name}]`, title === 'state' ? `[${name}]` : name].find((it) => frames.has(it));
    if (frame === undefined) return element('td', { title: name }, name);
    const link = element('button', { type: 'button' }, name);
    link.addEventListener('click', () => find(frame));
    return element('td', { title: name }, link);
  };
  const fill = () => {
    if (sorting) {
      const { column, rises } = sorting;
      /** @type {(a: Table['rows'][number], b: Table['rows'][number]) => number} */
      const order = (a, b) => (column === 0 ? a.name.localeCompare(b.name) : (a.values[column - 1] ?? -1) - (b.values[column - 1] ?? -1));
      rows.sort((a, b) => (rises ? order(a, b) : order(b, a)));
      heads.forEach((head) => head.removeAttribute('aria-sort'));
      heads[column].setAttribute('aria-sort', rises ? 'ascending' : 'descending');
    }
    const largest = isOfIntervals ? Math.max(...rows.flatMap((row) => row.values.map(Number))) : null;
    const whole = largest ?? (FINDINGS.includes(title) ? selection().active : selection().whole);
    /** @param {Table['rows'][number]} row */
    const cells = (row) => row.values.map((value, at) => element('td', {}, ...cellContent(columns[at].type, value, whole)));
    body.replaceChildren(...rows.slice(0, shown).map((row) => element('tr', {}, nameCell(row.name), ...cells(row))));
    more.hidden = shown >= rows.length;
    more.textContent = `Show more of ${showCount(rows.length)}`;
  };
  const heads = [FINDINGS.includes(title) ? 'where' : title, ...columns.map((column) => column.name)].map((name, column) => {
    const button = element('button', { type: 'button' }, name);
    const head = element('th', { scope: 'col' }, button);
    head.classList.toggle('metered', ['share', 'change'].includes(columns[column - 1]?.type));
    head.classList.toggle('barred', isOfIntervals && column > 0);
    button.addEventListener('click', () => {
      sorting = { column, rises: sorting?.column === column ? !sorting.rises : column === 0 };
      fill();
    });
    return head;
  });
  more.addEventListener('click', () => {
    shown += MORE_ROWS;
    fill();
  });

  const heading = HEADINGS[title] ?? `By ${title}`;
  const grid = element('table', { 'aria-label': heading }, element('thead', {}, element('tr', {}, ...heads)), body);
  const notes = [
    title === 'function' ? 'CPU time counts as its leaf’s own. A wait counts as the own of the lock’s caller, or else of the innermost user function.' : '',
    FINDINGS.includes(title) ? 'Shares are of the time that is not set aside.' : '',
    omitted > 0 ? `${showCount(omitted)} smaller ${omitted === 1 ? 'row is' : 'rows are'} only in the CSV output.` : '',
  ];
  const bar = element('div', { class: 'bar' }, element('h2', {}, heading), element('span', { class: 'help' }, notes.join(' ')));
  const section = element('section', {}, bar, element('div', { class: 'scroll' }, grid), more);
  /** @type {unknown} */
  let filledFor = null;
  follow(() => {
    if (filledFor === selection()) return;
    [filledFor, rows] = [selection(), selectedRows(table)];
    section.hidden = rows.length === 0;
    fill();
  });
  return section;
}

/** @param {(frame: string) => void} find */
export function showTables(find) {
  const frames = new Set(data.stacks.names);
  for (const table of data.tables) {
    byId(table.title === 'interval' ? 'intervals' : 'tables').append(tableSection(table, find, frames));
  }
}
