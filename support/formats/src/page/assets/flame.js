// The flame graph's controls: zoom, search, invert, and the filters of states and of idle time.

import { bindButton, choose, follow, numbersOf, setting } from './address.js';
import { buttonById, byId, css, data, element, isComparison, keepPainted, onKeys } from './common.js';
import { showChange, showPercent, showWeight, sum, swatch } from './common.js';
import { BOX_HEIGHT, boxName, paintBoxes, placeBoxes } from './flame-paint.js';
import { hasIdle, selection } from './selection.js';
import { Tree } from './tree.js';

/** @typedef {import('./tree.js').Box} Box */

/**
 * Text matches any part of a name, in either case; `/text/` is a regular expression. A kernel frame
 * matches as it is drawn, and also with the `_[k]` of folded text.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
function matcher(query) {
  if (/^\/.+\/$/.test(query)) {
    const expression = new RegExp(query.slice(1, -1));
    return (name) => expression.test(name) || expression.test(name.replace(/_\[k\]$/, ''));
  }
  const lower = query.toLowerCase();
  return (name) => name.toLowerCase().includes(lower);
}

/** @param {Box} box */
function pathTo(box) {
  const names = [];
  for (let at = box; at.parent; at = at.parent) names.push(at.name);
  return names.reverse().join('.');
}

function chosenTree() {
  const { stackWeights, stackBefores } = selection();
  return new Tree(data.invert !== Boolean(setting('invert')), stackWeights, stackBefores);
}

/** A button for each kind of time, which hides it. */
function addStates() {
  const used = [...new Set(data.stacks.kinds)];
  const sums = data.kinds.map(() => 0);
  data.stacks.kinds.forEach((kind, stack) => (sums[kind] += data.stacks.weights[stack]));
  for (const kind of used.length > 1 ? used.sort((a, b) => sums[b] - sums[a]) : []) {
    const [{ name, rgb }, label] = [data.kinds[kind], element('span')];
    const chip = element('button', { type: 'button' }, isComparison ? '' : swatch(css(rgb)), label);
    chip.addEventListener('click', () => {
      const hidden = new Set(selection().hiddenKinds);
      if (!hidden.delete(kind)) hidden.add(kind);
      choose({ hide: [...hidden].join('.') });
    });
    follow(() => {
      const { hiddenKinds, kindWeights } = selection();
      chip.setAttribute('aria-pressed', String(!hiddenKinds.has(kind)));
      label.textContent = `${name} ${showPercent(kindWeights[kind], sum(kindWeights))}`;
    });
    byId('states').append(chip);
  }
}

export class Flame {
  canvas = /** @type {HTMLCanvasElement} */ (byId('flame'));
  field = /** @type {HTMLInputElement} */ (byId('search'));
  tree = chosenTree();
  zoomed = this.tree.root;
  /** @type {Box | null} */
  selected = null;
  /** @type {boolean[] | null} */
  matches = null;
  /** @type {import('./flame-paint.js').Placed[]} */
  placed = [];
  showsBefore = false;

  constructor() {
    addStates();
    bindButton(byId('invert'), 'invert', data.invert, { zoom: '' });
    bindButton(byId('widths'), 'before', false);
    bindButton(byId('idle'), 'idle', true);
    byId('widths').hidden = !isComparison;
    byId('idle').hidden = !hasIdle;
    const culprit = data.stacks.countsCulprits ? 'what the server did meanwhile' : 'the stack of whoever is to blame';
    const blame = data.stacks.names.includes('--') ? ` The other side of -- is ${culprit}.` : '';
    byId('flame-note').textContent = (isComparison ? 'Red grew and blue shrank.' : 'Kernel frames are darker.') + blame;
    byId('reset').addEventListener('click', () => this.zoom(this.tree.root));
    this.field.addEventListener('input', () => choose({ search: this.field.value }, !setting('search')));
    this.field.addEventListener('keydown', ({ key, shiftKey }) => key === 'Enter' && this.step(shiftKey ? -1 : 1));
    this.listen();
    follow(() => this.update());
    keepPainted(() => this.paint());
  }

  /** Shows what the address says. */
  update() {
    const isInverted = data.invert !== Boolean(setting('invert'));
    if (this.tree.weights !== selection().stackWeights || this.tree.isInverted !== isInverted) this.tree = chosenTree();
    this.showsBefore = isComparison && Boolean(setting('before'));
    this.zoomed = this.tree.find(numbersOf('zoom'));
    this.selected = this.zoomed.parent && this.zoomed;
    this.field.value = setting('search');
    this.search();
    this.paint();
    this.describe(this.zoomed);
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
      : `${showWeight(box.weight)}  ${showPercent(box.weight, selection().whole)}`;
    byId('flame-detail').replaceChildren(element('b', {}, amounts), ` ${boxName(box)}${box.isCulprits ? ', in a culprit' : ''}`);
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
    choose({ zoom: pathTo(box) });
    this.selected = this.zoomed.parent && this.zoomed;
    this.paint();
    this.describe(this.zoomed);
  }

  /** @param {number} direction Zooms to the next match, or to the one before. */
  step(direction) {
    const paths = this.matches ? this.tree.matchingPaths(this.matches) : [];
    if (paths.length === 0) return;
    const present = paths.indexOf(setting('zoom'));
    const next = (Math.max(present, direction < 0 ? 0 : -1) + direction + paths.length) % paths.length;
    choose({ zoom: paths[next] }, present < 0);
    this.search(`${next + 1} of ${paths.length}: `);
  }

  /** @param {string} name Of a frame, which alone is to match. */
  find(name) {
    choose({ search: `/^${name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$/`, zoom: '' });
    byId('flame-section').scrollIntoView();
    this.canvas.focus({ preventScroll: true });
  }

  search(position = '') {
    let said = '';
    this.matches = null;
    try {
      if (this.field.value) this.matches = data.stacks.names.map(matcher(this.field.value));
    } catch {
      said = 'not a regular expression';
    }
    if (this.matches) {
      const [{ befores, weights }, { whole, kindWeights }] = [this.tree, selection()];
      const all = this.showsBefore ? whole : sum(kindWeights);
      const { own, culprits } = this.tree.matched(this.matches, this.showsBefore ? befores : weights);
      said = `${showPercent(own, all)} matches${culprits > 0 ? `, and ${showPercent(culprits, all)} is blamed on it` : ''}`;
    }
    byId('matched').textContent = position + said;
  }

  paint() {
    this.placed = placeBoxes(this.tree, this.zoomed, (box) => this.sizeOf(box), this.canvas.clientWidth);
    paintBoxes(this.canvas, this.placed, this);
    buttonById('reset').disabled = !this.zoomed.parent;
  }
}
