"""Users' files, in and out. Each reader of ratings gives `Interactions`."""
