"""XML files, each read as one JSON document."""
