"""Time and memory of every public call, beside a peer or a plain baseline."""
