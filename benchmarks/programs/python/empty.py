"""Does nothing, so that running it shows what the interpreter alone costs."""
