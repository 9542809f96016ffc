const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setImmediate: aMoment } = require('node:timers/promises');

const { Refresher } = require('../src/refresher');

test('a burst during a load gives one more load, which begins after it', async () => {
  const ends = [];
  const refresher = new Refresher(() => new Promise(end => ends.push(end)));
  const first = refresher.run();
  await aMoment();
  const burst = [refresher.run(), refresher.run(), refresher.run()];
  await aMoment();
  assert.equal(ends.length, 1);
  ends[0]();
  await first;
  await aMoment();
  ends[1]();
  await Promise.all(burst);
  assert.equal(ends.length, 2);
});
