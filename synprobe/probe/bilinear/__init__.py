"""Head selection: every word scores every other as its head, through two linear maps."""
