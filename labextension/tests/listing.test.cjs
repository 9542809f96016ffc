const assert = require('node:assert/strict');
const { test } = require('node:test');

const { readListing } = require('../src/card/listing');

test('a saved card of any shape gives only well-formed files, and not too many', () => {
  const file = { path: 'a.csv', sha256: 'a'.repeat(64) };
  const forged = [null, 'a', { path: 1, sha256: file.sha256 }, { path: 'b', sha256: '../../api/contents' }];
  assert.deepEqual(readListing({ artifacts: [...forged, file], notes: ['x', {}] }), {
    files: [file],
    notes: ['x']
  });
  assert.equal(readListing({ artifacts: Array(1000).fill(file) }).files.length, 50);
  for (const data of [null, undefined, 7, { artifacts: 'many' }]) {
    assert.deepEqual(readListing(data), { files: [], notes: [] });
  }
});
