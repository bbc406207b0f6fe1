"""`Gram`: the protocol with its plain twin, and the fast versions."""
