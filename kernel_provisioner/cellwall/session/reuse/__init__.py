"""Records clean runs, and answers the unchanged first cells of later ones from that record.

`chain` knows whether the run is still clean, `recorder` stores a cell that ran, and `answers` serves one. The
interpreter is then *behind*, and whoever next holds the session has `catching_up` restore it first.

- A snapshot follows every cell that showed something, while time allows. Clients send one cell at a time, so
  each answer is given before it is known where the run will differ, and running such a cell again could
  contradict what was shown.
- A file's size and time count only if gVisor opened it, since gVisor looks up every entry of a listing. A
  microVM's Linux is told not to keep a listing's entries, so its look-ups count.
- The guest's Python announces whole writes and imports, since gVisor does not say whether a file was opened
  to replace or to append. Unannounced, a name counts in full, so a lying guest can spoil only its own record.
"""
