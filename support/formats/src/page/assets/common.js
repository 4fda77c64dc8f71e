// The page's data, and what all its parts use. Names only ever become text nodes or painted text.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function buttonById(id) {
  return /** @type {HTMLButtonElement} */ (byId(id));
}

/** @type {import('./types.js').Data} */
export const data = JSON.parse(byId('data').textContent ?? '');
export const isComparison = data.stacks.before.length > 0;

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

/** @param {string} colour */
export function swatch(colour) {
  return element('span', { class: 'swatch', style: `background: ${colour}` });
}

/** @param {number[]} rgb */
export function css(rgb, brightness = 1) {
  return `rgb(${rgb.map((part) => Math.round(part * brightness)).join(' ')})`;
}

/** @param {number} ns */
export function showTime(ns) {
  if (ns < 1e3) return `${Math.round(ns)} ns`;
  if (ns < 999950) return `${(ns / 1e3).toFixed(1)} µs`;
  if (ns < 999950e3) return `${(ns / 1e6).toFixed(1)} ms`;
  return `${(ns / 1e9).toFixed(2)} s`;
}

/** @param {number} number */
export function showCount(number) {
  return number.toLocaleString('en-US', { maximumSignificantDigits: 15 });
}

/** @param {number} weight */
export function showWeight(weight) {
  const { isTime, size, name, nameOfOne } = data.unit;
  return isTime ? showTime(weight) : `${showCount(weight / size)} ${weight === size ? nameOfOne : name}`.trim();
}

/** @param {number} change */
export function showChange(change) {
  return ['−', '', '+'][Math.sign(change) + 1] + showWeight(Math.abs(change));
}

/**
 * @param {number} part
 * @param {number} all
 */
export function showPercent(part, all) {
  return all > 0 ? `${((100 * part) / all).toFixed(1)}%` : '';
}

/** @param {string} name A CSS variable's. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * Sizes and clears a canvas. Painting is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function prepare(canvas, height) {
  const tallest = 32000;
  const scale = Math.min(devicePixelRatio, tallest / height);
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * scale);
  canvas.height = Math.round(height * scale);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(scale, scale);
  context.font = `11.5px ${themed('--mono')}`;
  context.textBaseline = 'middle';
  return context;
}

/**
 * As much of `text` as fits into `characters`.
 * @param {string} text
 * @param {number} characters
 */
export function fitted(text, characters) {
  if (characters < 3) return '';
  return text.length <= characters ? text : `${text.slice(0, Math.floor(characters) - 1)}…`;
}

/**
 * Calls `paint` now, and whenever the width or the theme changes.
 * @param {() => void} paint
 */
export function keepPainted(paint) {
  paint();
  addEventListener('resize', paint);
  addEventListener('themechange', paint);
}

/**
 * Calls the action that a key has, unless the browser's own shortcut is meant.
 * @param {HTMLElement} target
 * @param {Record<string, () => void>} actions
 */
export function onKeys(target, actions) {
  target.addEventListener('keydown', (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
}
