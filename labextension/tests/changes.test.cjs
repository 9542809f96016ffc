const assert = require('node:assert/strict');
const { test } = require('node:test');

const { byFolder, within } = require('../src/changes/folders');

const changes = [
  { path: 'a.csv', from: null },
  { path: 'data/raw/2026/b.csv', from: null },
  { path: 'data/raw/2027/c.csv', from: null },
  { path: 'database/d.csv', from: 'data/d.csv' },
  { path: 'database/e.csv', from: null }
];

test('changes are counted by folder, and a folder with only a folder in it gives way', () => {
  const outline = folder => [folder.path, folder.count, ...folder.folders.map(outline)];
  assert.deepEqual(outline(byFolder(changes)), [
    '',
    5,
    ['data/raw', 2, ['data/raw/2026', 1], ['data/raw/2027', 1]],
    ['database', 2]
  ]);
});

test('an action on a folder reaches both ends of a rename, and no folder of a longer name', () => {
  assert.deepEqual(within(changes, 'data'), changes.slice(1, 4));
  assert.deepEqual(within(changes, ''), changes);
});
