"""Runs an experiment on a cluster from a machine outside it, and brings the folder home."""
