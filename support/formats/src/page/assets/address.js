// What the reader has chosen. It lives in the address, so that reload, Back and a shared link keep it.

/**
 * @typedef {'zoom' | 'search' | 'invert' | 'before' | 'hide' | 'idle' | 'range' | 'row'} Setting
 */

/** @type {(() => void)[]} */
const followers = [];

function settings() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @param {Setting} name */
export function setting(name) {
  return settings().get(name) ?? '';
}

/**
 * The whole numbers in a setting. A link may have been edited, so anything else is dropped.
 * @param {Setting} name
 */
export function numbersOf(name) {
  return setting(name).split('.').filter((part) => /^\d+$/.test(part)).map(Number);
}

/**
 * An empty value removes its setting.
 * @param {Partial<Record<Setting, string>>} changes
 * @param {boolean} isNewStep Whether Back undoes it by itself.
 */
export function choose(changes, isNewStep = true) {
  const next = settings();
  Object.entries(changes).forEach(([name, value]) => (value ? next.set(name, value) : next.delete(name)));
  if (String(next) === String(settings())) return;
  history[isNewStep ? 'pushState' : 'replaceState'](null, '', `#${next}`);
  followers.forEach((follower) => follower());
}

/**
 * Calls `follower` now, and whenever a setting has changed. Followers are called in the order in which they came.
 * @param {() => void} follower
 */
export function follow(follower) {
  followers.push(follower);
  addEventListener('hashchange', follower);
  follower();
}

/**
 * Makes a button switch a setting on and off.
 * @param {HTMLElement} button
 * @param {Setting} name
 * @param {boolean} isPressedByDefault
 * @param {Partial<Record<Setting, string>>} alsoChanges
 */
export function bindButton(button, name, isPressedByDefault, alsoChanges = {}) {
  const other = isPressedByDefault ? 'off' : 'on';
  button.addEventListener('click', () => choose({ [name]: setting(name) ? '' : other, ...alsoChanges }));
  follow(() => button.setAttribute('aria-pressed', String(isPressedByDefault !== Boolean(setting(name)))));
}
