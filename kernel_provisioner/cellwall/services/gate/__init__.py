"""The gate: a process that connects to granted destinations, and the supervisor's end of it.

Each of the guest's connections is a substream. The supervisor bounds it, and orders a socket from the gate's
process, which starts with the first connection and ends when nothing is open. The agent gives a host an alias
in 127.64.0.0/16 and no real address, since gVisor would not have that again when it restores a connection.
"""
