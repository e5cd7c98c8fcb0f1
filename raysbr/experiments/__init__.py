"""Runs an experiment: prepares it, opens its record, drives its trials and publishes it."""
