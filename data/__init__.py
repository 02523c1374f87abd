"""Users' data in their own labels: tables, logs, the ends of episodes, policies and files."""
