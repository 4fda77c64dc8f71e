// How soon a page of 100,000 different stacks answers. `scripts/bench` runs it.

import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { launch, manyStacks, visit, xprof } from './harness.js';

const ROUNDS = 9;
const file = xprof('many.html', ['report', '-', '--input-unit', 'us'], manyStacks(100000));
const browser = await launch();
const times = { 'loaded, painted and zoomed once': [], inverted: [], searched: [] };
for (let round = 0; round < ROUNDS; round++) {
  await visit(browser, file, async (page) => {
    // Each is timed until the frame that shows it, by the page's own clock.
    const painted = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))));
    await page.click('#flame', { position: { x: 5, y: 3 * 18 + 9 } });
    const marks = [0, await painted()];
    assert.match(await page.textContent('#flame-detail'), /method_/);
    await page.click('#invert');
    marks.push(await painted());
    await page.fill('#search', 'method_12');
    marks.push(await painted());
    assert.match(await page.textContent('#matched'), /% matches/);
    Object.values(times).forEach((list, at) => list.push((marks[at + 1] - marks[at]) / 1000));
  });
}
await browser.close();
console.log(`a page of ${(statSync(file).size / 1e6).toFixed(1)} MB`);
for (const [what, list] of Object.entries(times)) {
  const [low, median, high] = [1, 2, 3].map((quarter) => list.sort((a, b) => a - b)[(quarter * (ROUNDS - 1)) / 4].toFixed(2));
  console.log(`${what}: ${median} (${low} to ${high}) s`);
}
