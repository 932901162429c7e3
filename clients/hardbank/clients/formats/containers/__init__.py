"""Turns files into records, whatever those mean. `reader` lists the formats."""
