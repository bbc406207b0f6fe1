"""The operators made fast. All SIMD and thread code lives here."""
