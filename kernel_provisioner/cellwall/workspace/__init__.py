"""The host's side of `/workspace`: what is shared with the guest, and what comes back."""
