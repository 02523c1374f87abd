"""The paper's experiments: their protocol, and their two figures."""
