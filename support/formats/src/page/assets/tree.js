// The stacks as a tree. A box's children are found only once it is wide enough to be drawn, so the
// work follows the screen and not the profile.

import { data } from './common.js';

/**
 * @typedef {object} Box
 * @property {number} name A position in the names; -1 for the root.
 * @property {number} depth
 * @property {Box | null} parent
 * @property {number[]} members The stacks that pass through it.
 * @property {number} weight
 * @property {number} before
 * @property {boolean} isCulprits Whether it is part of a culprit's stack.
 * @property {number} kind The one with the most weight; -1 until it is asked for.
 * @property {Box[] | null} children
 */

const stackCount = data.stacks.weights.length;
/** Where each stack starts in `allFrames`, and where the last one ends. */
const starts = new Uint32Array(stackCount + 1);
const allFrames = unpackFrames();
const BLAME = data.stacks.names.indexOf('--');
/** How many frames of each stack come before its `--`. */
const blameDepths = data.stacks.weights.map((_, stack) => {
  const frames = allFrames.subarray(starts[stack], starts[stack + 1]);
  const depth = BLAME < 0 ? -1 : frames.indexOf(BLAME);
  return depth < 0 ? frames.length : depth;
});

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

/**
 * The names of the frames that count as the stack's functions, and which of them has its weight as its own.
 * @param {number} stack
 */
export function functionsOf(stack) {
  const [from, count, own] = data.stacks.functions.slice(3 * stack, 3 * stack + 3);
  return { names: allFrames.subarray(starts[stack] + from, starts[stack] + from + count), own };
}

/**
 * Which frame of a stack is drawn at `depth`, if it is inverted. Groups stay at the root, then comes the
 * part that the time counts for, leaf first, and then the rest. A culprit's frames are leaf first already.
 * @param {number} stack
 * @param {number} depth
 */
function invertedDepth(stack, depth) {
  const [{ groups, countsCulprits }, blame] = [data.stacks, blameDepths[stack]];
  const culprits = starts[stack + 1] - starts[stack] - blame - 1;
  if (depth < groups) return depth;
  if (!countsCulprits || culprits < 0) return depth < blame ? blame - 1 - (depth - groups) : depth;
  return depth - groups < culprits ? blame + 1 + (depth - groups) : blame - (depth - groups - culprits);
}

/**
 * Whether a frame is only a culprit's, so that the stack's time does not count for it.
 * @param {number} stack
 * @param {number} depth As in folded text.
 */
function isCulprits(stack, depth) {
  return depth > blameDepths[stack] && !data.stacks.countsCulprits;
}

export class Tree {
  /**
   * @param {boolean} isInverted
   * @param {Float64Array} weights By stack.
   * @param {Float64Array} befores
   */
  constructor(isInverted, weights, befores) {
    this.isInverted = isInverted;
    this.weights = weights;
    this.befores = befores;
    this.root = Tree.box(-1, null, false);
    for (let stack = 0; stack < stackCount; stack++) {
      if (weights[stack] + befores[stack] > 0) this.join(this.root, stack);
    }
  }

  /**
   * @param {number} name
   * @param {Box | null} parent
   * @param {boolean} isCulprits
   * @returns {Box}
   */
  static box(name, parent, isCulprits) {
    const depth = parent ? parent.depth + 1 : 0;
    return { name, depth, parent, members: [], weight: 0, before: 0, isCulprits, kind: -1, children: null };
  }

  /**
   * @param {Box} box
   * @param {number} stack
   */
  join(box, stack) {
    box.members.push(stack);
    box.weight += this.weights[stack];
    box.before += this.befores[stack];
  }

  /**
   * @param {number} stack
   * @param {number} depth In this tree.
   */
  foldedDepth(stack, depth) {
    return this.isInverted ? invertedDepth(stack, depth) : depth;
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
      if (starts[stack] + box.depth >= starts[stack + 1]) continue;
      const depth = this.foldedDepth(stack, box.depth);
      const name = allFrames[starts[stack] + depth];
      let child = byName.get(name);
      if (!child) byName.set(name, (child = Tree.box(name, box, isCulprits(stack, depth))));
      this.join(child, stack);
    }
    box.children = [...byName.values()].sort((a, b) => b.weight + b.before - a.weight - a.before);
    return box.children;
  }

  /**
   * The box at the end of a path of names, or the last on the way that still exists.
   * @param {number[]} path
   */
  find(path) {
    let box = this.root;
    for (const name of path) {
      const child = this.children(box).find((it) => it.name === name);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /** @param {Box} box */
  kind(box) {
    if (box.kind < 0) {
      const sums = data.kinds.map(() => 0);
      box.members.forEach((stack) => (sums[data.stacks.kinds[stack]] += this.weights[stack]));
      box.kind = sums.indexOf(Math.max(...sums));
    }
    return box.kind;
  }

  /**
   * The weight of the stacks that have a matching frame of their own, and of those whose culprit has one.
   * @param {boolean[]} matches By name.
   * @param {Float64Array} weights
   */
  matched(matches, weights) {
    const sums = { own: 0, culprits: 0 };
    for (const stack of this.root.members) {
      const found = { own: false, culprits: false };
      for (let at = starts[stack]; at < starts[stack + 1]; at++) {
        if (matches[allFrames[at]]) found[isCulprits(stack, at - starts[stack]) ? 'culprits' : 'own'] = true;
      }
      if (found.own) sums.own += weights[stack];
      if (found.culprits) sums.culprits += weights[stack];
    }
    return sums;
  }

  /**
   * The paths to the outermost matching boxes, the heaviest first.
   * @param {boolean[]} matches By name.
   */
  matchingPaths(matches) {
    /** @type {Map<string, number>} */
    const weights = new Map();
    for (const stack of this.root.members) {
      const path = [];
      for (let depth = 0; starts[stack] + depth < starts[stack + 1]; depth++) {
        path.push(allFrames[starts[stack] + this.foldedDepth(stack, depth)]);
        if (!matches[path[depth]]) continue;
        const key = path.join('.');
        weights.set(key, (weights.get(key) ?? 0) + this.weights[stack] + this.befores[stack]);
        break;
      }
    }
    return [...weights].sort((a, b) => b[1] - a[1]).map(([path]) => path);
  }
}
