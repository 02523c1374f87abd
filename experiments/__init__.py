"""Agents in environments: the compiled loop, sweeps over seeds, and the paper's figures."""
