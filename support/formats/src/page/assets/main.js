// Fills the page.

import { follow } from './address.js';
import { byId, data, element, showTime, showWeight } from './common.js';
import { Flame } from './flame.js';
import { showHistograms } from './histograms.js';
import { chosenLane, chosenRange, selection } from './selection.js';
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
  byId('theme').addEventListener('click', () => apply(!document.documentElement.classList.contains('dark')));
  preference.addEventListener('change', () => apply(preference.matches));
  apply(preference.matches);
}

/** @param {string} text */
function sentence(text) {
  return element('li', {}, ...text.split('\u0001').map((part, at) => (at % 2 ? element('code', {}, part) : part)));
}

function showNarrowing() {
  const [range, lane] = [chosenRange(), chosenLane()];
  const parts = [lane?.name, range && `${showTime(range.from)} to ${showTime(range.to)}`].filter(Boolean);
  byId('narrowing').hidden = parts.length === 0;
  byId('narrowing').textContent = `The graph and the tables show what the timeline has of ${parts.join(', from ')}: ${showWeight(selection().whole)}.`;
}

function showWords() {
  document.title = `${data.title} – xprof`;
  byId('title').textContent = data.title;
  byId('facts').textContent = data.facts.join('  ·  ');
  byId('findings').append(...data.findings.map(sentence));
  byId('asides').append(...data.asides.map(sentence));
  for (const { size, what, advice } of data.losses) {
    const help = element('div', { class: 'faint' }, `Advice: ${advice}.`);
    byId('notes').append(element('li', {}, element('b', {}, size), ` ${what}.`, help));
  }
  byId('notes').append(...data.notes.map((note) => element('li', {}, note)));
  byId('notes-section').hidden = data.losses.length + data.notes.length === 0;
}

followTheme();
showWords();
follow(showNarrowing);
byId('flame-section').hidden = data.stacks.weights.length === 0;
const flame = new Flame();
showTables((frame) => flame.find(frame));
showHistograms();
if (data.timeline) new Timeline(data.timeline);
