"""Other tools' robots, policies and protocols, as our rigs and policies."""
