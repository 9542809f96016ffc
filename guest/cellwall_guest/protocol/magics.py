"""The magics that the host serves, with the help that the guest shows for them."""

HELP = {
    "sandbox": """Show what isolates this kernel, its limits and their use, and what is shared.

Usage: %sandbox""",
    "checkpoint": """Save the whole interpreter: variables, threads, child processes, open and written files.

Usage: %checkpoint [name]

The kernel goes on afterwards. A name that is in use is replaced. Without a name, one is made from
the time.""",
    "checkpoints": """List this notebook's checkpoints.

Usage: %checkpoints""",
    "restore": """Return the interpreter to a checkpoint.

Usage: %restore name

The present state is first saved as before-restore, so %restore before-restore undoes it. This
kernel's pending changes go back too. Your own files are never rolled back.""",
    "undo": """Return variables, processes and files to before the last cell, or the last n.

Usage: %undo [n]
       %undo --to step

No checkpoint is needed first. Where a cell has no step of its own, nothing is undone, and the error
says how far back the nearest is. What a grant applied is taken back too; a file that was edited
since stays. --force goes back even if the present state cannot be kept for %redo.""",
    "redo": """Take back the last %undo.

Usage: %redo""",
    "steps": """List the states that were kept for %undo, or keep one as a named checkpoint.

Usage: %steps
       %steps name step checkpoint-name""",
    "hibernate": """Save the interpreter and free its memory. The next cell wakes it.

Usage: %hibernate""",
    "allow": """Answer a request for more than the sandbox has, such as a folder or a higher limit.

Usage: %allow [id]

The host asks you yes, always or no, for that request or for the last cell's. yes is for this kernel,
and always is remembered for the project. Variables are kept.""",
    "grants": """List the grants in force, and the requests that wait for an answer.

Usage: %grants""",
    "changes": """List the pending changes to files: cells see them, and your own files are untouched.

Usage: %changes

A cell cannot apply them. Use JupyterLab's Changes, or `cellwall changes apply` in a terminal.""",
    "artifacts": """List, save or verify the files that cells have written.

Usage: %artifacts
       %artifacts save path
       %artifacts verify

save copies a passive data file to the outputs folder. A cell cannot place code or configuration on
the host: save those with `cellwall artifacts save`.""",
}
