// Perfetto's viewer and its trace processor, on the trace events that xprof writes. PERFETTO names their folder.

import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { fixture, launch, xprof } from './harness.js';

const viewer = process.env.PERFETTO ?? '';
const skip = !existsSync(join(viewer, 'index.html')) && 'needs Perfetto: use scripts/test';
const browser = await launch();
after(() => browser.close());

/** No server is involved: each request is answered from the folder, or not at all. */
function serve(route) {
  const { hostname, pathname } = new URL(route.request().url());
  const path = join(viewer, pathname === '/' ? 'index.html' : pathname);
  return hostname === 'localhost' && existsSync(path) ? route.fulfill({ path }) : route.abort();
}

/** The one number that each query gives. */
async function ask(file, queries) {
  const context = await browser.newContext({ serviceWorkers: 'block' });
  await context.route(/^https?:/, serve);
  const page = await context.newPage();
  await page.goto('http://localhost/');
  await page.setInputFiles('input.trace_file', file);
  await page.waitForFunction(() => window.app?.trace, null, { timeout: 120_000 });
  const answer = async (sql) => Number((await window.app.trace.engine.query(`select (${sql}) as it`)).firstRow({}).it);
  const answers = [];
  for (const sql of queries) answers.push(await page.evaluate(answer, sql));
  await context.close();
  return answers;
}

const COMPLAINTS = "select count(*) from stats where severity in ('error', 'data_loss') and value > 0";

test('Perfetto has each wait of a timeline, with its length', { skip }, async () => {
  const recording = fixture('v2-import.json');
  const { timeline } = JSON.parse(readFileSync(recording));
  const waits = "from slice where name glob '[[]lock: *'";
  const answers = await ask(xprof('held.trace.json', ['report', recording]), [`select count(*) ${waits}`, `select sum(dur) ${waits}`, COMPLAINTS]);
  assert.deepEqual(answers, [timeline.length, timeline.reduce((sum, wait) => sum + wait[2], 0), 0]);
});

test('Perfetto nests the frames of stacks', { skip }, async () => {
  const length = (name) => `select sum(dur) from slice where name = '${name}'`;
  const below = "select count(*) from slice s join ancestor_slice(s.id) a where s.name = '[io]' and a.name = 'main'";
  const answers = await ask(xprof('wall.trace.json', ['report', fixture('v1.json')]), [length('main'), length('[io]'), below, COMPLAINTS]);
  assert.deepEqual(answers, [18_000_800, 14_000_000, 1, 0]);
});
