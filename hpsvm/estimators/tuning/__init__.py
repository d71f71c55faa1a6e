"""The parts of `TuneCV`."""
