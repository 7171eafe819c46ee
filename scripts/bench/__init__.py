"""Measures the machine, Starling and TRL's GRPOTrainer side by side, on random weights."""
