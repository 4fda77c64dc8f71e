// Running xprof, and opening what it wrote in headless Chromium.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const folder = mkdtempSync(join(tmpdir(), 'xprof-browser-'));
process.on('exit', () => rmSync(folder, { recursive: true }));

export function fixture(name) {
  return join(root, 'cli/tests/fixtures', name);
}

/** Gives the path of `output`. */
export function xprof(output, words, input = '') {
  const program = process.env.XPROF ?? join(root, 'target/debug/xprof');
  execFileSync(program, [...words, '-o', join(folder, output)], { input, stdio: 'pipe' });
  return join(folder, output);
}

export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((place) => join(place, 'chromium'));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, 'cannot run: needs chromium on PATH, or CHROMIUM');
  const args = ['--disable-background-networking', '--disable-component-update', '--disable-quic'];
  return chromium.launch({ executablePath, args });
}

/** Runs `use` on the page, which must cause no error, no dialog and no request to a network. */
export async function visit(browser, file, use, { hash = '', ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 1400 }, offline: true, ...options });
  const faults = [];
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on('request', (request) => /^(file|data|blob):/.test(request.url()) || faults.push(request.url()));
  try {
    await page.goto(pathToFileURL(file) + hash);
    await use(page);
  } finally {
    await page.close();
    assert.deepEqual(faults, []);
  }
}

export async function at(page, canvas, part, y) {
  const { width } = await page.locator(canvas).boundingBox();
  return { position: { x: part * width, y } };
}

/** Clicks the box at this part of the width, and gives what the page says of it. */
export async function clickBox(page, part, depth) {
  await page.click('#flame', await at(page, '#flame', part, depth * 18 + 9));
  return page.textContent('#flame-detail');
}

export function colourAt(page, canvas, { position }) {
  return page.$eval(canvas, (it, { x, y }) => [...it.getContext('2d').getImageData(x, y, 1, 1).data].slice(0, 3), position);
}

export function column(page, table, number) {
  return page.locator(`table[aria-label="${table}"] td:nth-child(${number})`).allTextContents();
}

/** Folded text of `count` different stacks, 20 to 40 frames deep, that branch as a large program's do. */
export function manyStacks(count) {
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const stacks = new Set();
  while (stacks.size < count) {
    const frames = ['server'];
    for (let depth = 20 + below(21), id = 0; frames.length < depth; ) {
      id = (id * 31 + frames.length + (below(4) === 0 ? below(8) : 0)) % 20000;
      frames.push(`module${id % 97}::Component::method_${id}`);
    }
    stacks.add(`${frames.join(';')};${['[on-cpu]', '[sleep]', '[io]'][below(3)]}`);
  }
  return [...stacks].map((stack) => `${stack} ${1 + below(1000)}\n`).join('');
}
