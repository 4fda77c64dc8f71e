// The weights of the samples and stacks that the range, the row and the filters leave.

import { numbersOf, setting } from './address.js';
import { data, isComparison, sum } from './common.js';

const IDLE = 1;

export const hasIdle = data.samples.asides.includes(IDLE);

/** The timeline's rows, as the address numbers them. */
export const allLanes = data.timeline ? [...data.timeline.locks, ...data.timeline.threads] : [];

/** The part of the window that is chosen, or null for all of it. */
export function chosenRange() {
  const [from, to] = numbersOf('range');
  return data.timeline && from < to && to <= data.timeline.length ? { from, to } : null;
}

export function chosenLane() {
  return allLanes[numbersOf('row')[0]] ?? null;
}

/**
 * For each sample, the lengths of its waits or hits that lie in the chosen range and row. Null if neither is chosen.
 * @param {import('./types.js').Timeline} timeline
 */
function chosenLengths({ threads, waits }) {
  const [range, lane] = [chosenRange(), chosenLane()];
  if (!range && !lane) return null;
  const { from, to } = range ?? { from: 0, to: Infinity };
  const lock = lane?.waiters ? lane.name : null;
  /** @type {Map<number, number[]>} */
  const lengths = new Map();
  /** @type {(spans: number[], lengthOf: (start: number, length: number) => number) => void} */
  const gather = (spans, lengthOf) => {
    for (let at = 0; at < spans.length && spans[at] < to; at += 3) {
      const [length, wait] = [lengthOf(spans[at], spans[at + 1]), waits[spans[at + 2]]];
      if (length <= 0 || (lock !== null && wait.lock !== lock)) continue;
      if (!lengths.get(wait.sample)?.push(length)) lengths.set(wait.sample, [length]);
    }
  };
  for (const thread of lane && lock === null ? [lane] : threads) {
    gather(thread.spans, (start, length) => Math.min(to, start + length) - Math.max(from, start));
    gather(thread.hits ?? [], (start, length) => (start >= from ? length : 0));
  }
  return lengths;
}

class Chosen {
  hiddenKinds = new Set(numbersOf('hide'));
  lengths = data.timeline && chosenLengths(data.timeline);
  hidesIdle = hasIdle && Boolean(setting('idle'));
  isNarrowed = this.hiddenKinds.size > 0 || this.lengths !== null || this.hidesIdle;
  /** By kind, as if none were hidden. Shares are of the sum of these. */
  kindWeights = data.kinds.map(() => 0);
  /** The same sum without what is set aside. */
  active = 0;
  /** By sample. */
  weights = new Float64Array(data.samples.weights.length);
  counts = new Float64Array(this.weights.length);
  /** By stack. */
  stackWeights = new Float64Array(data.stacks.weights.length);
  stackBefores = new Float64Array(this.stackWeights.length);

  constructor() {
    if (isComparison) data.stacks.weights.forEach((_, stack) => this.addChange(stack));
    data.samples.stacks.forEach((stack, sample) => stack >= 0 && this.addSample(stack, sample));
    this.whole = sum(isComparison ? data.stacks.before : this.kindWeights);
  }

  /** @param {number} stack */
  addChange(stack) {
    const { kinds, weights, before } = data.stacks;
    this.kindWeights[kinds[stack]] += weights[stack];
    if (this.hiddenKinds.has(kinds[stack])) return;
    [this.stackWeights[stack], this.stackBefores[stack]] = [weights[stack], before[stack]];
  }

  /**
   * @param {number} stack
   * @param {number} sample
   */
  addSample(stack, sample) {
    const { weights, counts, asides } = data.samples;
    if (this.hidesIdle && asides[sample] === IDLE) return;
    const lengths = this.lengths && (this.lengths.get(sample) ?? []);
    const count = lengths ? lengths.length : counts[sample];
    const weight = lengths ? (data.unit.isTime ? sum(lengths) : count) : weights[sample];
    this.kindWeights[data.stacks.kinds[stack]] += weight;
    if (!asides[sample]) this.active += weight;
    if (this.hiddenKinds.has(data.stacks.kinds[stack])) return;
    [this.weights[sample], this.counts[sample]] = [weight, count];
    this.stackWeights[stack] += weight;
  }
}

/** @type {{key: string, chosen: Chosen} | null} */
let latest = null;

/** It is the same object for as long as the same is chosen. */
export function selection() {
  const key = [setting('hide'), setting('idle'), setting('range'), setting('row')].join();
  if (latest?.key !== key) latest = { key, chosen: new Chosen() };
  return latest.chosen;
}
