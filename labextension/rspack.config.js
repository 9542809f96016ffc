// Hashed ids depend on the folder that the build runs in, and the committed assets must not.
module.exports = { optimization: { moduleIds: 'natural', chunkIds: 'natural' } };
