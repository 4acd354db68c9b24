"""The implementation of `arrayboost.plot`, which requires matplotlib."""
