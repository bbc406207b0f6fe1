"""Linear algebra that knows no model. Each method exists once, here."""
