"""The microVM backend: QEMU, with a guest kernel of its own and no network device.

- The machine is `pc`. QEMU's `microvm` machine cannot unplug vsock, and that device blocks snapshots.
- QEMU is allowed 384 MiB, and 1/128 of the guest's memory, on top of that memory.
- For a snapshot the stream is drained, the kernel's processes are frozen and vsock is unplugged. Output waits
  in the guest, so none is lost or repeated.
- At a restore the host connects only once the guest says on the console that its driver is up, since an early
  connection can leave the device dead. The clock and the random source are set before the processes thaw, or
  `os.urandom` would repeat.
"""
