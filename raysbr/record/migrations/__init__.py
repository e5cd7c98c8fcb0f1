"""Brings what earlier releases stored up to date as it is read. The files stay as they are.

`format_N` takes the files of format N to the next one.
"""
