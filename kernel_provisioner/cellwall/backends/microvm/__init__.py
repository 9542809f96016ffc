"""The microVM backend: QEMU, with a guest kernel of its own and no network device."""
