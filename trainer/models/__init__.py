"""Model families. To add one, write its module and register it in `trainer/config/model_registry.py`."""
