"""One module per group of commands. `cli.main` imports each, which declares its commands."""
