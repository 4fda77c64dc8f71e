// Places and paints the timeline's rows: the locks, and below them the threads.

import { css, data, fitted, prepare, showTime, themed } from './common.js';

/** @typedef {import('./types.js').Lane} Lane */
/** @typedef {import('./types.js').Timeline} TimelineData */
/** @typedef {{lane: Lane, isLock: boolean, y: number, height: number}} Row */
/** @typedef {{from: number, to: number}} Range */

const AXIS_HEIGHT = 22;
const LOCK_HEIGHT = 44;
const HOLDER_HEIGHT = 8;
/** A finger needs more than a mouse. */
const THREAD_HEIGHT = matchMedia('(pointer: coarse)').matches ? 26 : 16;
const HOLDER_COLOURS = ['#4a6fa5', '#8fb4e3', '#56707c', '#9f93c9', '#6aa58c', '#b0b7c3'];

/** @param {HTMLCanvasElement} canvas */
export function labelWidth(canvas) {
  return Math.min(230, canvas.clientWidth / 3);
}

/**
 * @param {Lane[]} locks
 * @param {Lane[]} threads
 */
export function placeRows(locks, threads) {
  let y = AXIS_HEIGHT;
  /** @type {(lane: Lane, isLock: boolean, height: number) => Row} */
  const place = (lane, isLock, height) => ({ lane, isLock, y: (y += height) - height, height });
  const lockRows = locks.map((lane) => place(lane, true, LOCK_HEIGHT));
  y += locks.length > 0 ? 6 : 0;
  return [...lockRows, ...threads.map((lane) => place(lane, false, THREAD_HEIGHT))];
}

/** Turns times into positions. */
class Ruler {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Range} range
   */
  constructor(canvas, range) {
    this.left = labelWidth(canvas);
    this.right = canvas.clientWidth;
    this.range = range;
  }

  /** @param {number} time */
  x(time) {
    const part = (time - this.range.from) / (this.range.to - this.range.from);
    return this.left + Math.min(1, Math.max(0, part)) * (this.right - this.left);
  }
}

/**
 * Spans narrower than a pixel are summed, and fill as much of its height as they do of its time.
 * @param {CanvasRenderingContext2D} context
 * @param {Ruler} ruler
 * @param {number[]} spans
 * @param {(what: number) => string} colourOf
 * @param {number} y
 * @param {number} height
 */
function paintSpans(context, ruler, spans, colourOf, y, height) {
  /** @type {Map<string, Float32Array>} */
  const narrow = new Map();
  const pixels = Math.ceil(ruler.right) + 1;
  for (let at = 0; at < spans.length && spans[at] <= ruler.range.to; at += 3) {
    if (spans[at] + spans[at + 1] < ruler.range.from) continue;
    const [x, colour] = [ruler.x(spans[at]), colourOf(spans[at + 2])];
    const width = ruler.x(spans[at] + spans[at + 1]) - x;
    if (width >= 1) {
      context.fillStyle = colour;
      context.fillRect(x, y, width, height);
      continue;
    }
    const shares = narrow.get(colour) ?? new Float32Array(pixels);
    narrow.set(colour, shares);
    shares[Math.floor(x + width / 2)] += width;
  }
  const filled = new Float32Array(pixels);
  for (const [colour, shares] of narrow) {
    context.fillStyle = colour;
    shares.forEach((share, x) => {
      const part = Math.min(share > 0 ? Math.max(0.5, share * height) : 0, height - filled[x]);
      filled[x] += part;
      if (part > 0) context.fillRect(x, y + height - filled[x], 1, part);
    });
  }
}

/**
 * The most waiters within each pixel.
 * @param {CanvasRenderingContext2D} context
 * @param {Ruler} ruler
 * @param {number[]} steps
 * @param {number} bottom
 * @param {number} heightOfOne
 */
function paintWaiters(context, ruler, steps, bottom, heightOfOne) {
  const peaks = new Uint32Array(Math.ceil(ruler.right) + 1);
  for (let at = 0; at + 2 < steps.length; at += 2) {
    if (steps[at + 2] <= ruler.range.from || steps[at] >= ruler.range.to) continue;
    const end = Math.ceil(ruler.x(steps[at + 2]));
    for (let x = Math.floor(ruler.x(steps[at])); x < end; x++) peaks[x] = Math.max(peaks[x], steps[at + 1]);
  }
  peaks.forEach((peak, x) => context.fillRect(x, bottom - peak * heightOfOne, 1, peak * heightOfOne));
}

/** @param {Lane} lane */
function peakOf(lane) {
  return (lane.waiters ?? []).reduce((most, number, at) => (at % 2 ? Math.max(most, number) : most), 0);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Ruler} ruler
 * @param {number} height
 */
function paintAxis(context, ruler, height) {
  const { from, to } = ruler.range;
  const least = Math.max(1, ((to - from) * 110) / (ruler.right - ruler.left));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((times) => times * power >= least) ?? 10);
  const [size, unit] = to >= 2e9 ? [1e9, 's'] : to >= 2e6 ? [1e6, 'ms'] : [1e3, 'µs'];
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  for (let tick = Math.ceil(from / step), count = 0; tick * step < to && count < 100; tick++, count++) {
    const x = Math.round(ruler.x(tick * step));
    context.fillStyle = themed('--line');
    context.fillRect(x, 4, 1, height);
    context.fillStyle = themed('--faint');
    const text = `${((tick * step) / size).toFixed(decimals)} ${unit}`;
    if (x + 4 + context.measureText(text).width < ruler.right) context.fillText(text, x + 4, 10);
  }
  context.fillText(`${showTime(to - from)} shown`, 0, 10);
}

/**
 * A thread's life, its samples, and over those its waits. Where it did not exist there is only a line.
 * @param {CanvasRenderingContext2D} context
 * @param {Ruler} ruler
 * @param {TimelineData} timeline
 * @param {Row} row
 */
function paintThread(context, ruler, timeline, { lane, y, height }) {
  const colours = data.kinds.map((kind) => css(kind.rgb));
  const [from, to] = (lane.life ?? [0, timeline.length]).map((time) => ruler.x(time));
  context.fillStyle = themed('--line');
  context.fillRect(ruler.left, y + height / 2, ruler.right - ruler.left, 1);
  const ranInGaps = timeline.hasEveryWait && lane.life;
  context.fillStyle = ranInGaps ? colours[timeline.runningKind] : themed('--track');
  context.fillRect(from, y + 1, to - from, height - 2);
  for (const spans of ranInGaps ? [lane.spans] : [lane.hits ?? [], lane.spans]) {
    paintSpans(context, ruler, spans, (wait) => colours[timeline.waits[wait].kind], y + 1, height - 2);
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {TimelineData} timeline
 * @param {Row[]} rows
 * @param {Range} range
 * @param {(Range & {row?: Row}) | null} mark A selected span, or the range that is being dragged.
 * @param {Lane | null} chosen
 */
export function paintRows(canvas, timeline, rows, range, mark, chosen) {
  const last = rows[rows.length - 1];
  const [context, ruler] = [prepare(canvas, last.y + last.height), new Ruler(canvas, range)];
  const characters = (ruler.left - 10) / context.measureText('m').width;
  const colours = data.kinds.map((kind) => css(kind.rgb));
  const mostWaiters = Math.max(1, ...rows.map((row) => peakOf(row.lane)));
  const [text, faint, track] = ['--text', '--faint', '--track'].map(themed);
  paintAxis(context, ruler, AXIS_HEIGHT - 4);
  for (const row of rows) {
    const { lane, isLock, y, height } = row;
    context.fillStyle = lane === chosen ? themed('--chosen') : 'transparent';
    context.fillRect(0, y, ruler.left - 4, height);
    context.fillStyle = chosen && lane !== chosen ? faint : text;
    context.fillText(fitted(lane.name, characters), 0, y + (isLock ? 14 : height / 2));
    if (!isLock) {
      paintThread(context, ruler, timeline, row);
      continue;
    }
    context.fillStyle = track;
    context.fillRect(ruler.left, y + 1, ruler.right - ruler.left, height - 2);
    context.fillStyle = faint;
    context.fillText(fitted(`up to ${peakOf(lane)} waiting`, characters), 0, y + 29);
    const bottom = y + height - 1 - (timeline.holders.length > 0 ? HOLDER_HEIGHT + 1 : 0);
    context.fillStyle = colours[lane.kind ?? 0];
    paintWaiters(context, ruler, lane.waiters ?? [], bottom, (bottom - y - 3) / mostWaiters);
    const holderColour = (/** @type {number} */ holder) => HOLDER_COLOURS[holder % HOLDER_COLOURS.length];
    paintSpans(context, ruler, lane.spans, holderColour, bottom + 1, HOLDER_HEIGHT);
  }
  if (mark) {
    const [x, y, height] = [ruler.x(mark.from), mark.row?.y ?? AXIS_HEIGHT, mark.row?.height ?? last.y + last.height - AXIS_HEIGHT];
    context.strokeStyle = text;
    context.lineWidth = 2;
    context.strokeRect(x, y + 1, Math.max(2, ruler.x(mark.to) - x), height - 2);
  }
}
