// Fills the page.

import { byId, data, element } from './common.js';
import { Flame, toggle } from './flame.js';
import { showHistograms } from './histograms.js';
import { showTables } from './tables.js';
import { Timeline } from './timeline.js';

function followTheme() {
  const preference = matchMedia('(prefers-color-scheme: dark)');
  /** @param {boolean} isDark */
  const apply = (isDark) => {
    document.documentElement.classList.toggle('dark', isDark);
    byId('theme').setAttribute('aria-pressed', String(isDark));
    dispatchEvent(new Event('themechange'));
  };
  toggle(byId('theme'), preference.matches, apply);
  preference.addEventListener('change', () => apply(preference.matches));
  apply(preference.matches);
}

function showWords() {
  document.title = `${data.title} – xprof`;
  byId('title').textContent = data.title;
  byId('facts').textContent = data.facts.join('  ·  ');
  for (const finding of data.findings) {
    const parts = finding.split('\u0001').map((part, at) => (at % 2 ? element('code', {}, part) : part));
    byId('findings').append(element('li', {}, ...parts));
  }
  for (const { size, what, advice } of data.losses) {
    const help = element('div', { class: 'faint' }, `Advice: ${advice}.`);
    byId('notes').append(element('li', {}, element('b', {}, size), ` ${what}.`, help));
  }
  byId('notes').append(...data.notes.map((note) => element('li', {}, note)));
  byId('notes-section').hidden = data.losses.length + data.notes.length === 0;
}

followTheme();
showWords();
byId('flame-section').hidden = data.stacks.weights.length === 0;
const flame = new Flame();
showTables((frame) => flame.find(frame));
showHistograms();
if (data.timeline) new Timeline(data.timeline);
