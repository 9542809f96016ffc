// Lets a test require a module of src. tsc checks its types elsewhere.
const { readFileSync } = require('node:fs');
const { transpile } = require('typescript');

require.extensions['.ts'] = (module, file) =>
  module._compile(transpile(readFileSync(file, 'utf8'), { module: 'commonjs', target: 'es2022' }), file);
