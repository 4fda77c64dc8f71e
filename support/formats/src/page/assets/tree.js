// The stacks as a tree. A box's children are found only once it is wide enough to be drawn, so the
// work follows the screen and not the profile.

import { data, isComparison } from './common.js';

/**
 * @typedef {object} Box
 * @property {number} name A position in the names; -1 for the root.
 * @property {number} depth
 * @property {Box | null} parent
 * @property {number[]} members The stacks that pass through it.
 * @property {number} weight
 * @property {number} before
 * @property {number} kind The one with the most weight; -1 until it is asked for.
 * @property {Box[] | null} children
 */

const stackCount = data.stacks.weights.length;
/** Where each stack starts in `allFrames`, and where the last one ends. */
const starts = new Uint32Array(stackCount + 1);
const allFrames = unpackFrames();

function unpackFrames() {
  const packed = data.stacks.frames;
  for (let stack = 0, at = 0; stack < stackCount; stack++, at += 2 + packed[at + 1]) {
    starts[stack + 1] = starts[stack] + packed[at] + packed[at + 1];
  }
  const frames = new Uint32Array(starts[stackCount]);
  for (let stack = 0, at = 0; stack < stackCount; stack++, at += 2 + packed[at + 1]) {
    if (stack > 0) frames.copyWithin(starts[stack], starts[stack - 1], starts[stack - 1] + packed[at]);
    for (let own = 0; own < packed[at + 1]; own++) frames[starts[stack] + packed[at] + own] = packed[at + 2 + own];
  }
  return frames;
}

export class Tree {
  /**
   * @param {boolean} isInverted
   * @param {Set<number>} hiddenKinds
   */
  constructor(isInverted, hiddenKinds) {
    this.isInverted = isInverted;
    this.root = Tree.box(-1, null);
    for (let stack = 0; stack < stackCount; stack++) {
      if (!hiddenKinds.has(data.stacks.kinds[stack])) Tree.join(this.root, stack);
    }
  }

  /**
   * @param {number} name
   * @param {Box | null} parent
   * @returns {Box}
   */
  static box(name, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    return { name, depth, parent, members: [], weight: 0, before: 0, kind: -1, children: null };
  }

  /**
   * @param {Box} box
   * @param {number} stack
   */
  static join(box, stack) {
    box.members.push(stack);
    box.weight += data.stacks.weights[stack];
    if (isComparison) box.before += data.stacks.before[stack];
  }

  /**
   * The heaviest first.
   * @param {Box} box
   */
  children(box) {
    if (box.children) return box.children;
    /** @type {Map<number, Box>} */
    const byName = new Map();
    for (const stack of box.members) {
      const [start, end] = [starts[stack], starts[stack + 1]];
      if (start + box.depth >= end) continue;
      const name = allFrames[this.isInverted ? end - 1 - box.depth : start + box.depth];
      let child = byName.get(name);
      if (!child) byName.set(name, (child = Tree.box(name, box)));
      Tree.join(child, stack);
    }
    box.children = [...byName.values()].sort((a, b) => b.weight + b.before - a.weight - a.before);
    return box.children;
  }

  /** @param {Box} box */
  static kind(box) {
    if (box.kind < 0) {
      const sums = data.kinds.map(() => 0);
      box.members.forEach((stack) => (sums[data.stacks.kinds[stack]] += data.stacks.weights[stack]));
      box.kind = sums.indexOf(Math.max(...sums));
    }
    return box.kind;
  }

  /**
   * The sum of `weights` over the stacks that have a matching frame.
   * @param {boolean[]} matches By name.
   * @param {number[]} weights
   */
  matched(matches, weights) {
    let total = 0;
    for (const stack of this.root.members) {
      let at = starts[stack];
      while (at < starts[stack + 1] && !matches[allFrames[at]]) at++;
      if (at < starts[stack + 1]) total += weights[stack];
    }
    return total;
  }
}
