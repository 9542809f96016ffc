"""Imports modules ahead of time, without changing what a notebook does.

A package reads its surroundings once, as it is imported: variables, files in the working directory, and
the module path. A preloaded one did so in the template. `recording` notes what each package looked at, and
`first_import` looks again when a cell first imports it. `catching_up` applies what differs, where the
package allows that. The rest fails the cell, except that thread counts and what only compiled code reads
get a note, though they can change a result's last digits.
"""
