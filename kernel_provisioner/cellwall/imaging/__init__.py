"""Makes OCI images ready to start from: pulls or builds the root, and adds its kit. It runs as a program.

A *root* is a stored OCI image, and its *disk* is its layers merged into one EROFS file, which is gVisor's
root. A *kit* is an image whose files are only the guest's code, ipykernel for the root's Python, and what the
guest must know. The agent lays an overlay over the disk.

- The layers are merged because the runsc of 2024 takes EROFS only as the root, so they cannot be stacked.
- A template is for one size of `disk`: the interpreter is in the overlay from the start, and gVisor cannot
  resize a tmpfs.
- Each RUN has a new sandbox, on a disk that the build only appends to. Its upper layer is then exactly the
  step's layer, and no step copies the image.
"""
