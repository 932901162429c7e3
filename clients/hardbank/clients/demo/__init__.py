"""The demo's sample bank and timelines. They are model-written, and no real videos stand behind them.

Two of its keys are wrong on purpose, for the key check to catch.
"""
