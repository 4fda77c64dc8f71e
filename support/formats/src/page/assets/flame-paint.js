// Places and paints the boxes of the flame graph, the root on top.

import { css, data, fitted, isComparison, prepare, themed } from './common.js';

/** @typedef {import('./tree.js').Box} Box */
/** @typedef {import('./tree.js').Tree} Tree */
/** @typedef {{box: Box, x: number, y: number, width: number}} Placed */

export const BOX_HEIGHT = 18;
const NARROWEST_BOX = 1.5;
/** Of the boxes above the zoomed one, and below it. Zooming in shows more. */
const MOST_ANCESTORS = 40;
const MOST_ROWS = 400;
const MATCH_COLOUR = [240, 110, 225];
const NEUTRAL_COLOUR = [214, 214, 210];
/** Boxes fade towards a light colour in both themes, since their labels are always dark. */
const FADED_COLOUR = [226, 226, 223];
const DARK_FADED_COLOUR = [150, 154, 160];
const GREW_COLOUR = [245, 105, 80];
const SHRANK_COLOUR = [95, 155, 245];

/** @param {Box} box */
export function boxName(box) {
  return box.name < 0 ? 'all' : data.stacks.names[box.name];
}

/**
 * @param {Tree} tree
 * @param {Box} zoomed
 * @param {(box: Box) => number} sizeOf
 * @param {number} width
 */
export function placeBoxes(tree, zoomed, sizeOf, width) {
  /** @type {Placed[]} */
  const placed = [];
  const top = Math.max(0, zoomed.depth - MOST_ANCESTORS);
  /** @type {(box: Box, x: number, width: number) => void} */
  const place = (box, x, width) => void placed.push({ box, x, y: (box.depth - top) * BOX_HEIGHT, width });
  for (let box = zoomed.parent; box && box.depth >= top; box = box.parent) place(box, 0, width);
  place(zoomed, 0, width);
  const scale = width / sizeOf(zoomed);
  for (let at = placed.length - 1; at < placed.length; at++) {
    let { x } = placed[at];
    if (placed[at].box.depth - zoomed.depth >= MOST_ROWS) break;
    for (const child of tree.children(placed[at].box)) {
      const childWidth = sizeOf(child) * scale;
      if (childWidth >= NARROWEST_BOX) place(child, x, childWidth);
      x += childWidth;
    }
  }
  return placed;
}

/**
 * @param {number[]} from
 * @param {number[]} to
 * @param {number} share
 */
function mixed(from, to, share) {
  return from.map((part, at) => part + (to[at] - part) * share);
}

/**
 * A colour is strong if the change is much of its box, and much of the largest in sight.
 * @param {Box} box
 * @param {number} largest
 */
function changeColour({ weight, before }, largest) {
  const change = Math.abs(weight - before);
  const strength = Math.sqrt(change / Math.max(weight, before, 1)) * (0.4 + (0.6 * change) / largest);
  const strong = weight > before ? GREW_COLOUR : SHRANK_COLOUR;
  return mixed(NEUTRAL_COLOUR, strong, strength);
}

/**
 * Neighbours differ a little, kernel frames are darker, and a culprit's frames are paler.
 * @param {Box} box
 * @param {Tree} tree
 */
function boxColour(box, tree) {
  const name = boxName(box);
  if (box.name < 0 || ['[truncated]', '[lost]', '--'].includes(name)) return NEUTRAL_COLOUR;
  const brightness = (name.endsWith('_[k]') ? 0.86 : 1) + ((box.name * 7919) % 13) / 200;
  const { rgb } = data.kinds[tree.kind(box)];
  return mixed(rgb, FADED_COLOUR, box.isCulprits ? 0.6 : 0).map((part) => part * brightness);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Placed[]} placed
 * @param {{tree: Tree, zoomed: Box, selected: Box | null, matches: boolean[] | null}} state
 */
export function paintBoxes(canvas, placed, { tree, zoomed, selected, matches }) {
  const context = prepare(canvas, placed.reduce((most, it) => Math.max(most, it.y), 0) + BOX_HEIGHT);
  const characterWidth = context.measureText('m').width;
  const largest = placed.reduce((most, { box }) => Math.max(most, Math.abs(box.weight - box.before)), 1);
  /** @param {Box} box */
  const colourOf = (box) => (isComparison ? changeColour(box, largest) : boxColour(box, tree));
  const faded = document.documentElement.classList.contains('dark') ? DARK_FADED_COLOUR : FADED_COLOUR;
  for (const { box, x, y, width } of placed) {
    const isMatch = matches?.[box.name] ?? false;
    const isFaded = !isMatch && (box.depth < zoomed.depth || matches !== null);
    const colour = isMatch ? mixed(MATCH_COLOUR, FADED_COLOUR, box.isCulprits ? 0.55 : 0) : colourOf(box);
    context.fillStyle = css(mixed(colour, faded, isFaded ? 0.55 : 0));
    context.beginPath();
    context.roundRect(x, y, width > 3 ? width - 1 : width - 0.5, BOX_HEIGHT - 1, width > 8 ? 2 : 0);
    context.fill();
    context.fillStyle = '#16181c';
    const text = fitted(boxName(box).replace(/_\[k\]$/, ''), (width - 7) / characterWidth);
    context.fillText(text, x + 4, y + BOX_HEIGHT / 2);
  }
  const outlined = placed.find((it) => it.box === selected);
  if (outlined) {
    context.strokeStyle = themed('--text');
    context.lineWidth = 2;
    context.strokeRect(outlined.x + 1, outlined.y + 1, Math.max(outlined.width - 3, 1), BOX_HEIGHT - 3);
  }
}
