// The HTML report, with clicks and keys.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { at, clickBox, colourAt, column, fixture, folder, launch, manyStacks, visit, xprof } from './harness.js';

const browser = await launch();
after(() => browser.close());

const STACKS = 'app;main;parse;[on-cpu] 600\napp;main;load;read;[io] 300\napp;main;load;nap;[sleep] 100\n';
const wall = xprof('wall.html', ['report', '-', '--input-unit', 'ms'], STACKS);

test('the findings say what dominates', () =>
  visit(browser, wall, async (page) => {
    const findings = await page.innerText('#findings');
    assert.match(findings, /^app ran for 600\.0 ms \(60%\) in parse\.\n/);
    assert.match(findings, /app waited 300\.0 ms \(30%\) for the disk, in load, which called read/);
  }));

test('a click zooms, and a box has the colour of its state', () =>
  visit(browser, wall, async (page) => {
    const [red, green] = await colourAt(page, '#flame', await at(page, '#flame', 0.85, 4 * 18 + 3));
    assert.ok(green > red);
    assert.equal(await clickBox(page, 0.8, 3), '400.0 ms  40.0% load');
    assert.equal(await clickBox(page, 0.1, 4), '300.0 ms  30.0% read');
    await page.click('#reset');
    assert.equal(await clickBox(page, 0.1, 3), '600.0 ms  60.0% parse');
  }));

test('search, invert and the filter of states', () =>
  visit(browser, wall, async (page) => {
    for (const [query, said] of [['LOAD', '40.0% matches'], ['/^(main|nap)$/', '100.0% matches'], ['/(/', 'not a regular expression'], ['', '']]) {
      await page.fill('#search', query);
      assert.equal(await page.textContent('#matched'), said);
    }
    await page.click('#invert');
    assert.equal(await clickBox(page, 0.1, 1), '600.0 ms  60.0% [on-cpu]');
    await page.click('#states button:has-text("on-cpu")');
    assert.equal(await page.textContent('#flame-detail'), '400.0 ms  40.0% all');
    assert.equal(await clickBox(page, 0.1, 2), '300.0 ms  30.0% read');
    for (const state of ['io', 'sleep']) await page.click(`#states button:has-text("${state}")`);
    assert.equal(await page.textContent('#flame-detail'), '0 ns  0.0% all');
  }));

test('the keyboard alone reaches and works the flame graph', () =>
  visit(browser, wall, async (page) => {
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
      return page.textContent('#flame-detail');
    };
    await press('/');
    await page.keyboard.type('nap');
    assert.equal(await page.textContent('#matched'), '10.0% matches');
    assert.match(await press('Tab', 'Tab', 'ArrowDown', 'ArrowDown', 'ArrowDown', 'ArrowRight', 'Enter'), /load$/);
    assert.ok(await page.isEnabled('#reset'));
    assert.match(await press('ArrowDown', 'ArrowRight'), /nap$/);
    assert.match(await press('Escape'), /all$/);
  }));

test('tables sort, and lead to the flame graph', () =>
  visit(browser, wall, async (page) => {
    assert.deepEqual(await column(page, 'Functions', 1), ['parse', 'read', 'nap', 'main', 'load']);
    await page.click('table[aria-label="Functions"] th:has-text("total") button');
    assert.deepEqual(await column(page, 'Functions', 1), ['main', 'parse', 'load', 'read', 'nap']);
    await page.click('table[aria-label="Functions"] th:has-text("total") button');
    assert.equal((await column(page, 'Functions', 1))[0], 'nap');
    await page.click('td button:has-text("load")');
    assert.equal(await page.textContent('#matched'), '40.0% matches');
  }));

test('the theme follows the system, and the button', () =>
  visit(browser, wall, async (page) => {
    const background = () => page.$eval('body', (body) => getComputedStyle(body).backgroundColor);
    assert.equal(await background(), 'rgb(18, 20, 23)');
    await page.click('#theme');
    assert.equal(await background(), 'rgb(245, 245, 242)');
  }, { colorScheme: 'dark' }));

test('listeners, histograms and losses, on a narrow screen', () =>
  visit(browser, xprof('queues.html', ['report', fixture('v1-accept-latency.json')]), async (page) => {
    assert.match(await page.innerText('#findings'), /unix:\/run\/a;b\.sock waited .* 7 found its queue full/);
    assert.equal((await column(page, 'Listeners', 3))[0], '3');
    assert.equal(await page.getAttribute('.columns li', 'title'), '134.2 ms to 268.4 ms: 2');
    assert.match(await page.innerText('#notes'), /4 connections are missing/);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 400);
  }, { viewport: { width: 400, height: 800 } }));

test('the timeline shows every thread blocked on one lock', () =>
  visit(browser, xprof('storm.html', ['report', fixture('captures/kernel-locks/ftrace.txt')]), async (page) => {
    assert.match(await page.innerText('#asides'), /all 4 threads in the timeline waited for rwsem 0x5bde4b31 at once/);
    await page.focus('#timeline');
    for (const key of ['ArrowDown', 'ArrowDown']) await page.keyboard.press(key);
    assert.match(await page.textContent('#timeline-detail'), /^345 wl at 159\.5 ms: \[lock: rwsem 0x5bde4b31 \(write\)\] for 44\.4 ms from 135\.4 ms\ndo_mprotect_pkey/);
    await page.keyboard.press('+');
    assert.ok(await page.isEnabled('#timeline-reset'));
    await page.keyboard.press('Escape');
    assert.ok(await page.isDisabled('#timeline-reset'));
  }));

test('the timeline shows a holder, and a drag zooms it', () =>
  visit(browser, xprof('held.html', ['report', fixture('v2-import.json')]), async (page) => {
    const middle = await at(page, '#timeline', 0.5, 45);
    assert.deepEqual(await colourAt(page, '#timeline', middle), [250, 170, 80]);
    await page.hover('#timeline', middle);
    assert.match(await page.textContent('#timeline-detail'), /: 1 waiting\nheld by t1 1 in do_brk/);
    await page.dragAndDrop('#timeline', '#timeline', {
      sourcePosition: (await at(page, '#timeline', 0.85, 45)).position,
      targetPosition: (await at(page, '#timeline', 0.95, 45)).position,
    });
    await page.hover('#timeline', middle);
    assert.match(await page.textContent('#timeline-detail'), /at 5\d\.\d ms: 0 waiting/);
    assert.deepEqual(await column(page, 'Hold times', 2), ['40.0 ms']);
  }));

test('a comparison is red where it grew, and can show what is gone', () => {
  writeFileSync(join(folder, 'before'), 'a;grow 20\na;gone 80\n');
  return visit(browser, xprof('diff.html', ['diff', join(folder, 'before'), '-'], 'a;grow 120\n'), async (page) => {
    assert.match(await page.innerText('#findings'), /from 100 to 120: \+20\.0%\.\ngrow grew by 100/);
    const [red, , blue] = await colourAt(page, '#flame', await at(page, '#flame', 0.9, 2 * 18 + 3));
    assert.ok(red > blue + 100);
    await page.click('#widths');
    assert.equal(await clickBox(page, 0.9, 2), '80 → 0 (−80) gone');
  });
});

test('names stay text', () => {
  const name = '</script><img src=x onerror=alert(1)><!--/*DATA*/$&';
  const file = xprof('names.html', ['report', '-'], `${name};${name};[lock: ${name}] 5\nb;__proto__;[lock: b] 1\n`);
  return visit(browser, file, async (page) => {
    assert.equal(await clickBox(page, 0.1, 2), `5  83.3% ${name}`);
    assert.equal((await column(page, 'Locks', 1))[0], name);
    assert.equal(await page.locator('img').count(), 0);
  });
});

test('an empty profile, a very deep one and a large one', async () => {
  await visit(browser, xprof('empty.html', ['report', '-', '--frame', 'none'], STACKS), async (page) => {
    assert.match(await page.innerText('main'), /No wall time was recorded[^]*The filters keep nothing/);
  });
  await visit(browser, xprof('deep.html', ['report', '-'], `${'f;'.repeat(9999)}g 1\n`), async (page) => {
    assert.equal(await clickBox(page, 0.5, 400), '1  100.0% f');
  });
  await visit(browser, xprof('large.html', ['report', '-'], manyStacks(20000)), async (page) => {
    await page.click('table[aria-label="Functions"] >> xpath=../../button');
    assert.equal((await column(page, 'Functions', 1)).length, 108);
    assert.match(await clickBox(page, 0.5, 1), /100\.0% server$/);
  });
});
