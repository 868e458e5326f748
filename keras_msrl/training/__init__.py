"""One training run: sources of rows, blocks of steps, the guard, updates and finalising."""
