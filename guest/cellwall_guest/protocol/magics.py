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

The present state is first saved as before-restore, so %restore before-restore undoes it. Files in
the notebook's folder are never rolled back.""",
    "hibernate": """Save the interpreter and free its memory. The next cell wakes it.

Usage: %hibernate""",
    "allow": """Answer a request for more than the sandbox has, such as a folder or a higher limit.

Usage: %allow [id]

The host asks you yes, always or no, for that request or for the last cell's. yes is for this kernel,
and always is remembered for the project. Variables are kept.""",
    "grants": """List the grants in force, and the requests that wait for an answer.

Usage: %grants""",
    "artifacts": """List, save or verify the files that cells have written.

Usage: %artifacts
       %artifacts save path
       %artifacts verify

save copies a passive data file to the outputs folder. A cell cannot place code or configuration on
the host: save those with `cellwall artifacts save`.""",
}
