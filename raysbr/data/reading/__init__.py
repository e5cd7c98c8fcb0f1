"""From files to a table of events: formats, columns and times."""
