"""Each module here watches one library, from the moment that its `instrument()` is called."""
