"""The parts of `every_feature.py`."""
