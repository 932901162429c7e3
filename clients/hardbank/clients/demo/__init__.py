"""The demo's sample bank and timelines. They are model-written, and no real videos stand behind them."""
