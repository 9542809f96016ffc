"""Checkpoints, steps and sleeps: their manifests, their snapshots, and the pools of pages that they share."""
