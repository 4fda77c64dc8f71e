// The flame graph's controls: zoom, search, invert and the filter of states.

import { buttonById, byId, css, data, element, isComparison, keepPainted, onKeys } from './common.js';
import { showChange, showPercent, showWeight, sum, swatch } from './common.js';
import { BOX_HEIGHT, boxName, paintBoxes, placeBoxes } from './flame-paint.js';
import { Tree } from './tree.js';

/** @typedef {import('./tree.js').Box} Box */

/**
 * Text matches any part of a name, in either case; `/text/` is a regular expression.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
function matcher(query) {
  if (/^\/.+\/$/.test(query)) {
    const expression = new RegExp(query.slice(1, -1));
    return (name) => expression.test(name);
  }
  const lower = query.toLowerCase();
  return (name) => name.toLowerCase().includes(lower);
}

/**
 * @param {HTMLElement} button
 * @param {boolean} isPressed
 * @param {(isPressed: boolean) => void} changed
 */
export function toggle(button, isPressed, changed) {
  button.setAttribute('aria-pressed', String(isPressed));
  button.addEventListener('click', () => {
    const next = button.getAttribute('aria-pressed') !== 'true';
    button.setAttribute('aria-pressed', String(next));
    changed(next);
  });
}

export class Flame {
  canvas = /** @type {HTMLCanvasElement} */ (byId('flame'));
  field = /** @type {HTMLInputElement} */ (byId('search'));
  /** @type {Set<number>} */
  hiddenKinds = new Set();
  tree = new Tree(data.invert, this.hiddenKinds);
  zoomed = this.tree.root;
  /** @type {Box | null} */
  selected = null;
  /** @type {boolean[] | null} */
  matches = null;
  /** @type {import('./flame-paint.js').Placed[]} */
  placed = [];
  showsBefore = false;

  constructor() {
    this.addStates();
    toggle(byId('invert'), data.invert, (isInverted) => this.rebuild(isInverted));
    toggle(byId('widths'), false, (showsBefore) => {
      this.showsBefore = showsBefore;
      this.rebuild();
    });
    byId('widths').hidden = !isComparison;
    const blame = data.stacks.names.includes('--') ? ' Beyond -- is the stack that ended the wait.' : '';
    byId('flame-note').textContent = (isComparison ? 'Red grew and blue shrank.' : 'Kernel frames are darker.') + blame;
    byId('reset').addEventListener('click', () => this.zoom(this.tree.root));
    this.field.addEventListener('input', () => this.search());
    this.listen();
    keepPainted(() => this.paint());
    this.describe(this.zoomed);
  }

  addStates() {
    const { kinds, weights } = data.stacks;
    const sums = data.kinds.map(() => 0);
    kinds.forEach((kind, stack) => (sums[kind] += weights[stack]));
    const used = [...new Set(kinds)].sort((a, b) => sums[b] - sums[a]);
    for (const kind of used.length > 1 ? used : []) {
      const { name, rgb } = data.kinds[kind];
      const text = `${name} ${showPercent(sums[kind], sum(sums))}`;
      const chip = element('button', { type: 'button' }, isComparison ? '' : swatch(css(rgb)), text);
      toggle(chip, true, (isShown) => {
        this.hiddenKinds[isShown ? 'delete' : 'add'](kind);
        this.rebuild();
      });
      byId('states').append(chip);
    }
  }

  listen() {
    /** @param {MouseEvent} event */
    const under = ({ offsetX: x, offsetY: y }) =>
      this.placed.find((it) => x >= it.x && x < it.x + it.width && y >= it.y && y < it.y + BOX_HEIGHT)?.box;
    this.canvas.addEventListener('mousemove', (event) => this.describe(under(event) ?? this.selected ?? this.zoomed));
    this.canvas.addEventListener('mouseleave', () => this.describe(this.selected ?? this.zoomed));
    this.canvas.addEventListener('click', (event) => this.zoom(under(event) ?? this.zoomed));
    const current = () => this.selected ?? this.zoomed;
    /** @param {number} step */
    const sideways = (step) => {
      const row = this.placed.filter((it) => it.box.depth === current().depth).map((it) => it.box);
      this.select(row[row.indexOf(current()) + step]);
    };
    onKeys(this.canvas, {
      ArrowUp: () => this.select(current().parent ?? current()),
      ArrowDown: () => this.select(this.placed.find((it) => it.box.parent === current())?.box),
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      Enter: () => this.zoom(current()),
      Escape: () => this.zoom(this.tree.root),
    });
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      this.field.select();
    });
  }

  /** @param {Box} box */
  sizeOf(box) {
    return this.showsBefore ? box.before : box.weight;
  }

  /** @param {Box} box */
  describe(box) {
    const amounts = isComparison
      ? `${showWeight(box.before)} → ${showWeight(box.weight)} (${showChange(box.weight - box.before)})`
      : `${showWeight(box.weight)}  ${showPercent(box.weight)}`;
    byId('flame-detail').replaceChildren(element('b', {}, amounts), ` ${boxName(box)}`);
  }

  /** @param {Box | undefined} box */
  select(box) {
    if (!box) return;
    this.selected = box;
    this.paint();
    this.describe(box);
    const y = this.canvas.getBoundingClientRect().top + (this.placed.find((it) => it.box === box)?.y ?? 0);
    if (y < 0 || y > innerHeight - 4 * BOX_HEIGHT) scrollBy(0, y - innerHeight / 2);
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = box;
    this.selected = box.parent && box;
    this.paint();
    this.describe(box);
  }

  rebuild(isInverted = this.tree.isInverted) {
    this.tree = new Tree(isInverted, this.hiddenKinds);
    this.zoom(this.tree.root);
    if (this.matches) this.search();
  }

  /** @param {string} name Of a frame, which alone is to match. */
  find(name) {
    this.field.value = `/^${name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$/`;
    this.search();
    byId('flame-section').scrollIntoView();
    this.canvas.focus({ preventScroll: true });
  }

  search() {
    let said = '';
    this.matches = null;
    try {
      if (this.field.value) this.matches = data.stacks.names.map(matcher(this.field.value));
    } catch {
      said = 'not a regular expression';
    }
    if (this.matches) {
      const weights = this.showsBefore ? data.stacks.before : data.stacks.weights;
      said = `${showPercent(this.tree.matched(this.matches, weights), sum(weights))} matches`;
    }
    byId('matched').textContent = said;
    this.paint();
  }

  paint() {
    this.placed = placeBoxes(this.tree, this.zoomed, (box) => this.sizeOf(box), this.canvas.clientWidth);
    paintBoxes(this.canvas, this.placed, this);
    buttonById('reset').disabled = !this.zoomed.parent;
  }
}
