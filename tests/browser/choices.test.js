// What the reader chooses on the page: it narrows everything alike, and lives in the address.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { at, clickBox, column, fixture, launch, visit, xprof } from './harness.js';

const browser = await launch();
after(() => browser.close());

const convoy = xprof('convoy.html', ['report', fixture('v3-convoy.json')]);
const build = xprof('build.html', ['report', fixture('v3-build.json')]);
const STACKS = 'app;main;parse;[on-cpu] 600\napp;main;load;read;io_schedule_[k];[io] 300\napp;main;serve;accept4;[sleep] 100\n';
const wall = xprof('wall.html', ['report', '-', '--input-unit', 'ms'], STACKS);
/** In the convoy's timeline, below the row of its lock. */
const MAIN_THREAD = 80;
const WAITS = 'Where threads wait, and for what';

const percentIn = (text) => text.match(/\d+\.\d%/)[0];

/** Each function's name, own weight and total. */
async function functions(page) {
  const [names, owns, totals] = await Promise.all([1, 2, 3].map((number) => column(page, 'Functions', number)));
  return names.map((name, row) => ({ name, own: owns[row], total: totals[row] }));
}

for (const [name, file] of [['locks', convoy], ['connections', xprof('queues.html', ['report', fixture('v1-accept-latency.json')])]]) {
  test(`search agrees with the table on the blame of ${name}, also inverted`, () =>
    visit(browser, file, async (page) => {
      const rows = await functions(page);
      assert.ok(rows.length >= 2);
      for (let turn = 0; turn < 2; turn++) {
        for (const row of rows) {
          await page.click(`table[aria-label="Functions"] td button:text-is("${row.name}")`);
          assert.equal(percentIn(await page.textContent('#matched')), percentIn(row.total), row.name);
        }
        await page.click('#invert');
      }
    }));
}

test('inverted, a wait counts for its own leaf and not for its culprit', () => {
  const stacks = 'app;main;look_up;[sleep];--;reindex;main;app 700\napp;main;reindex;[sleep];--;[timer] 300\n';
  return visit(browser, xprof('blamed.html', ['report', '-', '--input-unit', 'ms'], stacks), async (page) => {
    assert.deepEqual((await functions(page)).slice(0, 2).map((row) => [row.name, percentIn(row.own)]), [['look_up', '70.0%'], ['reindex', '30.0%']]);
    await page.fill('#search', 'reindex');
    assert.equal(await page.textContent('#matched'), '30.0% matches, and 70.0% is blamed on it');
    await page.click('#invert');
    assert.equal(await clickBox(page, 0.1, 2), '700.0 ms  70.0% look_up');
  });
});

test('a kernel frame matches as it is drawn, and Enter steps through matches', () =>
  visit(browser, wall, async (page) => {
    await page.fill('#search', '/^io_schedule$/');
    assert.equal(await page.textContent('#matched'), '30.0% matches');
    await page.fill('#search', '/^(parse|serve)$/');
    for (const name of ['parse', 'serve', 'parse']) {
      await page.press('#search', 'Enter');
      assert.ok((await page.textContent('#flame-detail')).endsWith(name));
    }
  }));

test('reload and Back keep the choices, and hiding a state keeps the zoom', () =>
  visit(browser, wall, async (page) => {
    const shown = async () => [await page.textContent('#flame-detail'), await page.inputValue('#search')];
    await clickBox(page, 0.7, 3);
    await page.fill('#search', 'read');
    await page.click('#states button:has-text("on-cpu")');
    assert.deepEqual(await shown(), ['300.0 ms  30.0% load', 'read']);
    await page.reload();
    assert.deepEqual(await shown(), ['300.0 ms  30.0% load', 'read']);
    assert.equal(await page.getAttribute('#states button:has-text("on-cpu")', 'aria-pressed'), 'false');
    for (let step = 0; step < 3; step++) await page.goBack();
    await page.waitForSelector('#reset:disabled');
    assert.deepEqual(await shown(), ['1.00 s  100.0% all', '']);
  }));

test('an edited address does no harm', () =>
  visit(browser, convoy, async (page) => {
    assert.match(await page.textContent('#flame-detail'), /100\.0% all$/);
  }, { hash: '#zoom=99999.x&range=9.1&row=999&hide=999&search=%2F(%2F' }));

test('idle time can be switched off', () =>
  visit(browser, wall, async (page) => {
    await page.click('#idle');
    assert.equal(await page.textContent('#flame-detail'), '900.0 ms  100.0% all');
    assert.ok(!(await column(page, 'Functions', 1)).includes('accept4'));
  }));

test('a row and a range narrow the graph and the tables', () =>
  visit(browser, convoy, async (page) => {
    assert.match((await column(page, WAITS, 1))[0], /^look_up/);
    await page.click('#timeline', { position: { x: 20, y: MAIN_THREAD } });
    assert.match((await column(page, WAITS, 1))[0], /^reindex/);
    assert.ok(!(await column(page, 'Functions', 1)).includes('look_up'));
    await page.goto(`${page.url()}&range=30000000.80000000`);
    await page.waitForSelector('#narrowing:has-text("30.0 ms to 80.0 ms")');
    assert.equal(await page.textContent('#flame-detail'), '50.0 ms  100.0% all');
    assert.match((await column(page, WAITS, 2))[0], /^50\.0 ms/);
  }));

test('Up and Down keep the moment, and a wait is told with its culprit', () =>
  visit(browser, convoy, async (page) => {
    await page.hover('#timeline', await at(page, '#timeline', 0.55, MAIN_THREAD));
    const moment = (await page.textContent('#timeline-detail')).match(/ at [^:]+:/)[0];
    await page.press('#timeline', 'ArrowDown');
    const said = await page.textContent('#timeline-detail');
    assert.ok(said.includes(moment) && /\nheld by catalog .*reindex/.test(said), said);
    assert.ok(await page.$eval('#timeline-detail', (it) => it.scrollHeight <= it.clientHeight && it.scrollWidth <= it.clientWidth));
  }, { viewport: { width: 420, height: 900 } }));

test('the timeline tells running from not yet started and exited', () =>
  visit(browser, build, async (page) => {
    const { height } = await page.locator('#timeline').boundingBox();
    const said = [];
    for (let y = 30; y < height; y += 16) {
      for (const part of [0.201, 0.6]) {
        await page.hover('#timeline', await at(page, '#timeline', part, y));
        said.push(await page.textContent('#timeline-detail'));
      }
    }
    for (const state of [/: not yet started/, /: exited/, /: running/]) assert.match(said.join('\n'), state);
  }));

test('a histogram has an axis, p50 and p99', () =>
  visit(browser, convoy, async (page) => {
    const figure = page.locator('figure').first();
    assert.match(await figure.innerText(), /p50 [\d.]+ .?s[^]*p99 [\d.]+ .?s/);
    assert.ok((await figure.locator('.tick').count()) >= 2);
  }));

test('a finger zooms and chooses a row, on a narrow screen', () =>
  visit(browser, convoy, async (page) => {
    await page.tap('#flame', await at(page, '#flame', 0.1, 27));
    assert.ok(await page.isEnabled('#reset'));
    await page.tap('#timeline', { position: { x: 20, y: MAIN_THREAD } });
    assert.ok(await page.isVisible('#narrowing'));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
  }, { viewport: { width: 380, height: 800 }, hasTouch: true, isMobile: true }));

test('labels keep their contrast on faded boxes in the dark theme', () =>
  visit(browser, convoy, async (page) => {
    await page.fill('#search', 'look_up');
    const darkest = await page.$eval('#flame', (canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      const linear = (part) => ((part / 255 + 0.055) / 1.055) ** 2.4;
      let least = 1;
      // The second line of pixels in each row is above its label.
      for (let y = 1; y < canvas.height; y += 18) {
        for (let at = 4 * y * canvas.width; at < 4 * (y + 1) * canvas.width; at += 4) {
          if (data[at + 3] === 255) least = Math.min(least, 0.2126 * linear(data[at]) + 0.7152 * linear(data[at + 1]) + 0.0722 * linear(data[at + 2]));
        }
      }
      return least;
    });
    const label = 0.009;
    assert.ok(darkest < 1 && (darkest + 0.05) / (label + 0.05) >= 4.5, String(darkest));
  }, { colorScheme: 'dark' }));
