"""Fetches and builds wheels for a sandbox. The host runs none of their code.

uv is used, and not pip, because pip follows a wheel's dependency on a URL and builds it. Each wheel is
unpacked once into the store, with its data in `.prefix` and the system libraries that it links in `.root`. A
granted tool is a stored package with little else than a `.root`. A checkpoint lists every set that its guest
has seen, since files of any may be mapped.
"""
