const assert = require('node:assert/strict');
const { test } = require('node:test');

const { duration, network, outlook, size, visible } = require('../src/wording');

test('sizes and times have the unit that reads best', () => {
  assert.deepEqual([0, 1, 1536, 20 * 2 ** 20, 2 ** 50].map(size), [
    '0 bytes',
    '1 byte',
    '1.5 KiB',
    '20 MiB',
    '1024 TiB'
  ]);
  assert.deepEqual([0.25, 90, 7200].map(duration), ['0.3 s', '1.5 min', '2 h']);
});

test("no character of a cell's can hide, or turn a name around", () => {
  assert.equal(
    visible('r\u00e9sum\u00e9\u202evsc.exe\u200b\n'),
    'r\u00e9sum\u00e9\\u{202e}vsc.exe\\u{200b}\\u{a}'
  );
});

test('the badge says what a sandbox does now, or will do next', () => {
  const idle = { state: 'idle', move: null, sleeps_in: 290, profile: { idle_action: 'hibernate' } };
  assert.equal(outlook(idle), 'sleeps in 5 min');
  assert.equal(outlook({ ...idle, sleeps_in: 5, profile: { idle_action: 'shutdown' } }), 'stops in <1 min');
  assert.equal(outlook({ ...idle, move: 'saving' }), 'saving…');
  assert.equal(outlook({ ...idle, state: 'hibernated', sleeps_in: null }), 'asleep');
  assert.equal(network(idle), 'no network');
  assert.equal(network({ network: ['a.example', 'b.example', 'c.example'] }, 1), 'reaches a.example +2');
});
