"""Pruning a bank until no shortcut beats chance. It loads NumPy and SciPy, so import it only where it is used."""
