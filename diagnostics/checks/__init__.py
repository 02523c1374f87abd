"""One file for each check.

A file reads from the top: the public function, the statistic that it computes, the `Finding` that
judges that statistic, and the plot. To have `diagnose` run a check, list it in `verdict.py`.
"""
