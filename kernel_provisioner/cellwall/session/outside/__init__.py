"""What a guest reaches beyond its interpreter: the network, packages, commands, files and host functions.

Whatever lets a guest reach outside must call `StepStore.may_reach_outside`. That keeps the cell from being
run again by an undo, and refuses one that is being run again.
"""
