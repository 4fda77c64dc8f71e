// The data that page/mod.rs puts into the page. Only the type checker reads this file.

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string[]} facts
 * @property {string[]} findings A name stands between two U+0001.
 * @property {string[]} asides Lesser findings, marked up likewise.
 * @property {{isTime: boolean, size: number, name: string, nameOfOne: string}} unit Weights are nanoseconds, or else `size` to the unit.
 * @property {boolean} invert
 * @property {{name: string, rgb: number[]}[]} kinds
 * @property {Stacks} stacks
 * @property {{stacks: number[], weights: number[], counts: number[], asides: number[]}} samples See page/stacks.rs.
 * @property {Table[]} tables
 * @property {Histogram[]} histograms
 * @property {Timeline | null} timeline
 * @property {{size: string, what: string, advice: string}[]} losses
 * @property {string[]} notes
 */

/**
 * @typedef {object} Stacks
 * @property {string[]} names
 * @property {number[]} frames For each stack: how many frames it shares with the one before, how many more it has, and those.
 * @property {number[]} kinds
 * @property {number[]} weights
 * @property {number[]} before Empty unless two profiles are compared.
 * @property {number[]} functions For each stack: where its functions begin, their number, and which has the weight as its own.
 * @property {number} groups How many root frames come from `--group-by`.
 * @property {boolean} countsCulprits Whether the time counts for the frames after `--`.
 */

/**
 * @typedef {object} Table
 * @property {string} title
 * @property {{name: string, type: 'share' | 'weight' | 'change' | 'time' | 'bar' | 'count'}[]} columns
 * @property {{name: string, values: (number | null)[]}[]} rows
 * @property {number} omitted
 * @property {number[]} [rowOfSample] -1 for a sample that is in none.
 */

/**
 * @typedef {object} Histogram
 * @property {string} name
 * @property {number} kind
 * @property {[number, number][]} rows The bound that each is under, and its count.
 * @property {number} p50
 * @property {number} p99
 */

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {number[]} spans Start, length and a position in `waits`, or for a lock in `holders`; by their starts.
 * @property {number} [tid]
 * @property {number[]} [hits] A thread's on-CPU samples, like `spans`.
 * @property {[number, number] | null} [life] When a thread existed, if that is known.
 * @property {number} [kind] Of a lock.
 * @property {boolean} [isMain] Whether a lock has a notable share of the waiting.
 * @property {number[]} [waiters] Of a lock: a time, and the number of waiters from then on.
 */

/**
 * @typedef {object} Timeline
 * @property {number} length
 * @property {Lane[]} threads
 * @property {Lane[]} locks
 * @property {{sample: number, label: string, kind: number, lock: string | null, object: string | null, place: string, culprit: string | null}[]} waits
 * @property {string[]} holders
 * @property {boolean} hasEveryWait Then a living thread ran wherever it has no span.
 * @property {boolean} isPath Whether it is a critical path.
 * @property {number} runningKind
 * @property {boolean} holdersAreInferred
 */

export {};
