"""What every layer uses: the certificate, the stopping rule, specs, memory, threads and errors."""
