// Does nothing, so that running it shows what Node alone costs.
