// speedscope itself, on the files that xprof writes for it and for Perfetto.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { fixture, launch, root, visit, xprof } from './harness.js';

const browser = await launch();
after(() => browser.close());

/** Its table of functions must have the `expected` rows: total, own and name. */
function assertTable(file, expected) {
  return visit(browser, join(root, 'node_modules/speedscope/dist/release/index.html'), async (page) => {
    await page.setInputFiles('input[type=file]', file);
    await page.waitForFunction(() => document.title !== 'speedscope');
    await page.click('text=Sandwich');
    await page.waitForSelector('td');
    const rows = await page.$$eval('tr', (all) => all.map((row) => [...row.cells].map((cell) => cell.textContent).join('|')));
    expected.forEach((row) => assert.ok(rows.includes(row), `${row} is not in:\n${rows.join('\n')}`));
  });
}

test('its own format', () =>
  assertTable(xprof('wall.speedscope.json', ['report', fixture('v1.json')]), [
    '18.00ms (90%)|0.00ns (<0.01%)|main',
    '14.00ms (70%)|14.00ms (70%)|[io]',
    '1.60ms (8.0%)|0.00ns (<0.01%)|</title><script>?[2J',
  ]));

test('folded text', () => assertTable(xprof('wall.folded', ['report', fixture('v1.json')]), ['18,001 (90%)|0 (<0.01%)|main']));

test('trace events of a timeline', () =>
  assertTable(xprof('held.trace.json', ['report', fixture('v2-import.json')]), ['36.00ms (100%)|36.00ms (100%)|[lock: &mm->mmap_lock] {"stack":"do_brk"}']));

test('trace events of stacks', () =>
  assertTable(xprof('wall.trace.json', ['report', fixture('v1.json')]), ['14.00ms (70%)|14.00ms (70%)|[io] {}']));
