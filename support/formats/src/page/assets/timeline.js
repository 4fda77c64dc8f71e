// The timeline's controls: pointing, dragging and keys. Its range and its chosen row narrow the rest of the page.

import { choose, follow } from './address.js';
import { buttonById, byId, css, data, element, fitted, keepPainted, onKeys, showTime, swatch } from './common.js';
import { allLanes, chosenLane, chosenRange } from './selection.js';
import { labelWidth, paintRows, placeRows } from './timeline-paint.js';

/** @typedef {import('./timeline-paint.js').Row} Row */

const FIRST_LOCKS = 6;
const FIRST_THREADS = 32;
/** A taller canvas would not be painted. */
const MOST_LOCKS = 100;
const MOST_THREADS = 1000;
const SHORTEST_RANGE = 1000;
const SHORTEST_DRAG = 4;

export class Timeline {
  canvas = /** @type {HTMLCanvasElement} */ (byId('timeline'));
  /** @type {Row[]} */
  rows = [];
  /** @type {{from: number, to: number, row?: Row} | null} */
  mark = null;
  /** The row and the moment that the keys have picked. */
  picked = { row: -1, time: 0 };

  /** @param {import('./types.js').Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.range = { from: 0, to: timeline.length };
    byId('timeline-section').hidden = false;
    this.showRows(Math.min(FIRST_LOCKS, timeline.locks.filter((lock) => lock.isMain).length), FIRST_THREADS);
    this.addLegend();
    byId('timeline-more').addEventListener('click', () => {
      this.showRows(MOST_LOCKS, MOST_THREADS);
      buttonById('timeline-more').disabled = true;
      this.paint();
    });
    byId('timeline-reset').addEventListener('click', () => choose({ range: '', row: '' }));
    this.listenToPointer();
    this.listenToKeys();
    follow(() => {
      this.range = chosenRange() ?? { from: 0, to: timeline.length };
      this.paint();
    });
    keepPainted(() => this.paint());
    const [lock] = this.rows;
    const stretches = lock.isLock ? Timeline.stretches(lock) : [];
    const longest = stretches.reduce((a, b) => (b.to - b.from > a.to - a.from ? b : a), stretches[0]);
    this.picked.time = longest ? (longest.from + longest.to) / 2 : this.range.from;
    if (longest) this.describe(lock, this.picked.time, 0);
    else byId('timeline-detail').textContent = 'Point at a row to see who waited, for what, and where.';
  }

  /**
   * Those that waited most. Threads are in the order of their ids, and on a critical path in order of time.
   * @param {number} mostLocks
   * @param {number} mostThreads
   */
  showRows(mostLocks, mostThreads) {
    const { locks, threads, isPath } = this.timeline;
    /** @param {import('./types.js').Lane} lane */
    const rank = ({ tid, spans, hits }) => (isPath ? Math.min(spans[0] ?? Infinity, hits?.[0] ?? Infinity) : (tid ?? 0));
    const shown = threads.filter((lane, at) => at < mostThreads || lane === chosenLane()).sort((a, b) => rank(a) - rank(b));
    this.rows = placeRows(locks.filter((lane, at) => at < mostLocks || lane === chosenLane()), shown);
    const left = locks.length + threads.length - this.rows.length;
    byId('timeline-more').hidden = left === 0;
    byId('timeline-more').textContent = `${left} more ${left === 1 ? 'row' : 'rows'}`;
  }

  addLegend() {
    const { waits, holders, holdersAreInferred, hasEveryWait, isPath, runningKind, threads } = this.timeline;
    const knowsLives = threads.some((lane) => lane.life);
    const showsRunning = hasEveryWait && knowsLives;
    const kinds = data.kinds.filter((_, at) => (showsRunning && at === runningKind) || waits.some((wait) => wait.kind === at));
    kinds.sort((a, b) => Number(a.name === 'other locks') - Number(b.name === 'other locks'));
    byId('timeline-legend').append(...kinds.map(({ name, rgb }) => element('li', {}, swatch(css(rgb)), fitted(name, 32))));
    const holder = holdersAreInferred ? 'the main culprit of each wait' : 'who held it';
    const strip = holders.length > 0 ? `The strip under a lock’s waiters is ${holder}.` : '';
    const gap = isPath ? 'was not on the path' : 'ran, or its wait was not kept';
    byId('timeline-note').textContent = [
      showsRunning ? '' : `In a grey gap the thread ${gap}.`,
      knowsLives ? 'A thin line is a thread that had not started or had exited.' : '',
      strip,
    ].join(' ');
  }

  /** @param {number} x */
  timeAt(x) {
    const left = labelWidth(this.canvas);
    const part = Math.min(1, Math.max(0, (x - left) / (this.canvas.clientWidth - left)));
    return this.range.from + part * (this.range.to - this.range.from);
  }

  /** @param {number} y */
  rowAt(y) {
    return this.rows.find((it) => y >= it.y && y < it.y + it.height);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  point(x, y) {
    const row = this.rowAt(y);
    if (!row) return;
    this.picked = { row: this.rows.indexOf(row), time: this.timeAt(x) };
    this.describe(row, this.picked.time, this.timeAt(x + 1) - this.picked.time);
  }

  /** @param {Row | undefined} row Choosing it again lets it go. */
  chooseRow(row) {
    if (row) choose({ row: row.lane === chosenLane() ? '' : String(allLanes.indexOf(row.lane)) });
  }

  listenToPointer() {
    /** @type {number | null} */
    let dragged = null;
    /** @param {number} x */
    const between = (x) => [dragged ?? x, x].sort((a, b) => a - b).map((it) => this.timeAt(it));
    this.canvas.addEventListener('pointerdown', (event) => {
      dragged = event.offsetX;
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener('pointermove', ({ offsetX: x, offsetY: y }) => {
      if (dragged !== null) {
        const [from, to] = between(x);
        this.mark = { from, to };
        return this.paint();
      }
      this.point(x, y);
    });
    /** @param {PointerEvent} event */
    const release = ({ offsetX: x, offsetY: y, type }) => {
      const [from, to] = between(x);
      const isOver = type === 'pointerup' && dragged !== null;
      const isDrag = Math.abs(x - (dragged ?? x)) >= SHORTEST_DRAG && to > from;
      [dragged, this.mark] = [null, null];
      if (isOver && isDrag) this.zoom(from, to);
      else if (isOver && x < labelWidth(this.canvas)) this.chooseRow(this.rowAt(y));
      else if (isOver) this.point(x, y);
      this.paint();
    };
    this.canvas.addEventListener('pointerup', release);
    this.canvas.addEventListener('pointercancel', release);
  }

  listenToKeys() {
    /** @param {number} factor */
    const scale = (factor) => {
      const middle = this.picked.row < 0 ? (this.range.from + this.range.to) / 2 : this.picked.time;
      const half = ((this.range.to - this.range.from) * factor) / 2;
      this.zoom(middle - half, middle + half);
    };
    onKeys(this.canvas, {
      ArrowUp: () => this.pick(this.picked.row - 1, this.picked.time),
      ArrowDown: () => this.pick(this.picked.row + 1, this.picked.time),
      ArrowLeft: () => this.pickSpan(-1),
      ArrowRight: () => this.pickSpan(1),
      Enter: () => this.chooseRow(this.rows[this.picked.row]),
      '+': () => scale(0.5),
      '=': () => scale(0.5),
      '-': () => scale(2),
      Escape: () => choose({ range: '', row: '' }),
    });
  }

  /**
   * A thread's waits, or the stretches in which a lock had waiters; for one without, its holds.
   * @param {Row} row
   */
  static stretches({ lane: { spans, waiters = [] } }) {
    const found = [];
    for (let at = 0; at + 2 < waiters.length; at += 2) {
      if (waiters[at + 1] > 0) found.push({ from: waiters[at], to: waiters[at + 2] });
    }
    for (let at = 0; waiters.length === 0 && at < spans.length; at += 3) {
      found.push({ from: spans[at], to: spans[at] + spans[at + 1] });
    }
    return found;
  }

  /** @param {number} direction Goes to the next span of the row, or to the one before. */
  pickSpan(direction) {
    const [row, { time }] = [Math.max(0, this.picked.row), this.picked];
    const stretches = Timeline.stretches(this.rows[row]);
    const span = direction > 0 ? stretches.find((it) => it.from > time) : stretches.findLast((it) => it.to <= time);
    this.pick(row, span ? (span.from + span.to) / 2 : time);
  }

  /**
   * @param {number} rowAt
   * @param {number} time
   */
  pick(rowAt, time) {
    this.picked = { row: Math.min(this.rows.length - 1, Math.max(0, rowAt)), time };
    const row = this.rows[this.picked.row];
    const span = Timeline.stretches(row).find((it) => it.from <= time && time < it.to);
    this.mark = { from: time, to: time, ...span, row };
    this.describe(row, time, 0);
    const half = (this.range.to - this.range.from) / 2;
    if (time < this.range.from || time > this.range.to) this.zoom(time - half, time + half);
    this.paint();
  }

  /**
   * What a thread did while none of its waits went on.
   * @param {import('./types.js').Lane} lane
   * @param {number} time
   */
  gapLines({ name, life, hits = [] }, time) {
    const moment = `${name} at ${showTime(time)}`;
    if (life && time < life[0]) return [`${moment}: not yet started`];
    if (life && time > life[1]) return [`${moment}: exited`];
    const hit = hits.findIndex((start, at) => at % 3 === 0 && Math.abs(start - time) <= hits[at + 1]);
    const isRunning = hit >= 0 || (life && this.timeline.hasEveryWait);
    return [isRunning ? `${moment}: running` : moment, hit >= 0 ? this.timeline.waits[hits[hit + 2]].place : ''];
  }

  /**
   * @param {Row} row
   * @param {number} time
   * @param {number} slack How far off a span may be.
   */
  describe({ lane, isLock }, time, slack) {
    const { name, spans, waiters = [] } = lane;
    /** @param {number} reach */
    const near = (reach) => spans.findIndex((start, at) => at % 3 === 0 && start <= time + reach && start + spans[at + 1] >= time - reach);
    const at = near(0) >= 0 ? near(0) : near(slack);
    let lines = this.gapLines(lane, time);
    if (isLock) {
      const step = waiters.findLastIndex((start, index) => index % 2 === 0 && start <= time);
      const role = this.timeline.holdersAreInferred ? 'blamed on' : 'held by';
      lines = [`${lines[0]}: ${step < 0 ? 0 : waiters[step + 1]} waiting`, at >= 0 ? `${role} ${this.timeline.holders[spans[at + 2]]}` : ''];
    } else if (at >= 0) {
      const { label, object, place, culprit } = this.timeline.waits[spans[at + 2]];
      const wait = `${label} for ${showTime(spans[at + 1])} from ${showTime(spans[at])}${object ? `, on ${object}` : ''}`;
      lines = [`${name} at ${showTime(time)}: ${wait}`, culprit ?? '', place];
    }
    const [first, ...rest] = lines.filter(Boolean);
    byId('timeline-detail').replaceChildren(element('b', {}, first), ...rest.map((line) => `\n${line}`));
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  zoom(from, to) {
    const length = Math.round(Math.min(this.timeline.length, Math.max(SHORTEST_RANGE, to - from)));
    const start = Math.round(Math.max(0, Math.min(from, this.timeline.length - length)));
    choose({ range: length < this.timeline.length ? `${start}.${start + length}` : '' });
  }

  paint() {
    paintRows(this.canvas, this.timeline, this.rows, this.range, this.mark, chosenLane());
    buttonById('timeline-reset').disabled = !chosenRange() && !chosenLane();
  }
}
