"""Labels that look like HTML, TeX or a template. Plots and reports must keep them as text."""

STATES = ["$\\oops{$", "<script>alert(1)</script>", "_hidden", "a&b\n{{ 7 * 7 }}", "x" * 500]
ACTIONS = ["<img src=x>", "_$\\b$"]
