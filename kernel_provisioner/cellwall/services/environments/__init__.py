"""Makes a project's own environment from its files, which are hostile. The host runs none of its code.

An environment is a prefix with a *supplement*: the stored packages that sealing lays into its image. For a
lock, the prefix is an empty virtual environment. It gets an image and not a set of mounted packages, because
a preloaded package behaves differently by what else it finds as it is imported.
"""
